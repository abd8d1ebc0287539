"""The equations and the names in them, checked against each other without Stan."""

import graphlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import ModelError, suggest
from ..declarations import (
    Constant,
    Estimated,
    Expression,
    Individual,
    Observation,
    State,
    Varying,
    finite_number,
)
from .arithmetic import divide_as_reals, floor_logarithms, widen_integers
from .jumps import Jump, jumps, locals_that_use
from .linearity import degrees
from .source import STAN_WORDS, Source

_NAME = re.compile(r"[A-Za-z]\w*(?<!__)", re.ASCII)
_NUMBER = re.compile(r"\d{1,99}\.?\d*")
# The variables that share a scope with the user's, in functions.py.
_GENERATED = frozenset({"t", "y_", "x_", "rate_", "scale_", "theta_", "constants_", "outcome_", "result_"})
_UNKNOWN = "Declare it under states, parameters or derived; a column enters as Constant('column')."
_BEFORE_SOLVING = "This is worked out before solving, so it can use neither t, a state nor a Varying."


class System:
    """All that the Stan program depends on, with the declarations that it came from.

    Attributes:
        pooled: The estimated parameters that have a population value.
        initial: The initial value of each state that is solved for.
        definitions: States in closed form and derived quantities, each after those that it uses.
        outcomes: For each observation, the expressions of its family's parameters.
        start: The expression for each unit's `t0`. None if that is one number.
        changing: `t`, and the states, varying and derived quantities that depend on it.
        varying_in_equations: Whether the equations use a Varying, and so change wherever it does.
        degrees: Those of the equations' terms in the states: 0, 1, or 2 for anything else.
        jumps: Where the equations jump with time alone.
        switch_times: Those that the user gave. `switches` and `known_switches` add the times of `jumps`.
        known_switches: The switch times that are numbers, and so data.
        real_division: False only for a model saved by version 0.1, which was fitted with `(1 + 2) / 4` as 0.
    """

    def __init__(
        self,
        equations: str | None,
        states: Mapping[str, State],
        parameters: Mapping[str, Constant | Varying | Estimated],
        observations: Sequence[Observation],
        derived: Mapping[str, Expression],
        lag: Mapping[str, Expression],
        bioavailability: Mapping[str, Expression],
        switch_times: Sequence[Expression],
        rate: Mapping[str, Expression],
        duration: Mapping[str, Expression],
        t0: Expression,
        real_division: bool = True,
    ) -> None:
        _check_kinds("states", states, State, "State(...)")
        kinds = "Constant, Shared, Individual, Random or Varying"
        _check_kinds("parameters", parameters, Constant | Varying | Estimated, kinds)
        _check_kinds("derived", derived, str | float | int, "an expression")
        if not isinstance(equations, str | None):
            raise ModelError(f"The equations must be text, not {type(equations).__name__}.")
        if not observations or not all(isinstance(one, Observation) for one in observations):
            raise ModelError("observations must be a list of at least one Observation(...).")
        self.states, self.parameters, self.derived = dict(states), dict(parameters), dict(derived)
        self.observations = tuple(observations)
        self.constants = {name: p for name, p in parameters.items() if isinstance(p, Constant)}
        self.varying = {name: p for name, p in parameters.items() if isinstance(p, Varying)}
        self.estimated = {name: p for name, p in parameters.items() if isinstance(p, Estimated)}
        self.pooled = {name: p for name, p in self.estimated.items() if not isinstance(p, Individual)}
        self.equations = Source("the equations", equations or "", statements=True)
        self._check_declared_names()

        self.initial = {
            name: _expression(f"the initial value of {name}", state.initial)
            for name, state in states.items()
            if state.solution is None
        }
        closed = {name: state.solution for name, state in states.items() if state.solution is not None}
        self.definitions = _in_order(
            {
                name: _expression(f"the definition of {name}", text)
                for name, text in {**closed, **derived}.items()
            }
        )
        self.outcomes = [
            {name: _expression(f"{name} of observation {i}", text) for name, text in one.parameters.items()}
            for i, one in enumerate(observations, 1)
        ]
        self.lag = self._by_state("lag", lag)
        self.bioavailability = self._by_state("bioavailability", bioavailability)
        self.rate, self.duration = self._by_state("rate", rate), self._by_state("duration", duration)
        self.start = Source("t0", t0) if isinstance(t0, str) else None
        self.changing = self._with_dependants({"t", *self.initial, *self.varying})
        self.varying_in_equations = not self.needed_by([self.equations]).isdisjoint(self.varying)
        self.degrees, self.real_division = (
            degrees(self.equations, self.definitions, self.initial),
            real_division,
        )
        self.jumps = list(self._jumps_in_time())
        self.switch_times = [
            t if isinstance(t, str) else finite_number(t, "A switch time") for t in switch_times
        ]
        found = [jump.time for _, jump in self.jumps if jump.time is not None]
        times = dict.fromkeys([*self.switch_times, *(float(t) if _NUMBER.fullmatch(t) else t for t in found)])
        expressions = [time for time in times if isinstance(time, str)]
        self.switches = [Source(f"switch time {i}", text) for i, text in enumerate(expressions, 1)]
        self.known_switches = [time for time in times if not isinstance(time, str)]
        self._check_equations()
        self._check_uses()

    @property
    def quantities(self) -> list[str]:
        """The states and derived quantities, in the order in which the program writes them."""
        return [*self.initial, *self.definitions]

    @property
    def has_constant_coefficients(self) -> bool:
        """Whether the equations are x' = A x + b, with A and b changing only where a Varying steps."""
        used = self.needed_by([self.equations])
        # An outflow at a fixed rate can empty a positive state, which the solver then holds at 0.
        floored = 0 in self.degrees and any(self.states[name].positive for name in self.initial)
        return (
            bool(self.initial) and 2 not in self.degrees and not floored and used.isdisjoint(self._drifting)
        )

    @property
    def _drifting(self) -> set[str]:
        return {"t", *(name for name, declared in self.varying.items() if declared.interpolate == "linear")}

    def sources(self) -> Iterator[Source]:
        yield self.equations
        yield from self.definitions.values()
        yield from (source for outcome in self.outcomes for source in outcome.values())
        yield from self._before_solving()

    def needed_by(self, sources: Iterable[Source]) -> set[str]:
        """The names that sources use, directly or through definitions."""
        names = {name for source in sources for name in source.variables}
        for name in reversed(self.definitions):
            if name in names:
                names |= self.definitions[name].variables.keys()
        return names

    def stan(self, source: Source, before: str = "", after: str = "") -> str:
        """A source's lines as they go into the program."""
        code = widen_integers(source.code)
        code = divide_as_reals(code, source.variables, self.real_division)
        return source.stan(floor_logarithms(code, {*self.quantities, *source.declared}), before, after)

    def check_free(self, taken: Iterable[str]) -> None:
        """Refuse a name of the user's that is among `taken`."""
        for name in taken:
            problem = f"the name {name!r} is reserved by Stan or by the generated program. Choose another."
            if name in self.equations.declared:
                raise self.equations.error(self.equations.declared[name], problem)
            for argument in ("states", "parameters", "derived"):
                if name in getattr(self, argument):
                    raise ModelError(f"In {argument}: {problem}")

    def _jumps_in_time(self) -> Iterator[tuple[Source, Jump]]:
        needed = self.needed_by([self.equations])
        solved = self._with_dependants({*self.initial, *(f"ddt_{name}" for name in self.initial)})
        # The solver stops anyway wherever a Varying steps.
        gradual = self._with_dependants({*self.initial, *self._drifting})
        for source in [self.equations, *(s for name, s in self.definitions.items() if name in needed)]:
            timed = gradual | locals_that_use(source, gradual)
            of_states = solved | locals_that_use(source, solved)
            for jump in jumps(source, self.changing | solved):
                if jump.names & timed and not jump.names & of_states:
                    yield source, jump

    def _with_dependants(self, names: set[str]) -> set[str]:
        for name, source in self.definitions.items():
            if not names.isdisjoint(source.variables):
                names.add(name)
        return names

    def _before_solving(self) -> list[Source]:
        by_state = (self.initial, self.lag, self.bioavailability, self.rate, self.duration)
        return [
            *(source for given in by_state for source in given.values()),
            *filter(None, [self.start]),
            *self.switches,
        ]

    def _by_state(self, argument: str, given: Mapping[str, Expression]) -> dict[str, Source]:
        _check_kinds(argument, given, str | float | int, "an expression")
        for name in given.keys() - self.initial.keys():
            raise ModelError(
                f"{argument}: {name!r} is not a state with an equation. {suggest(name, self.initial)}"
            )
        return {name: _expression(f"the {argument} of {name}", text) for name, text in given.items()}

    def _check_declared_names(self) -> None:
        for name, count in Counter([*self.states, *self.parameters, *self.derived]).items():
            if not isinstance(name, str) or not _NAME.fullmatch(name) or name.startswith("ddt_"):
                raise ModelError(
                    f"{name!r} cannot name a state, parameter or derived quantity. Use ASCII letters, digits "
                    "and underscores; start with a letter, but not with ddt_; and do not end with __."
                )
            if count > 1:
                raise ModelError(f"{name!r} is declared more than once among states, parameters and derived.")
        self.check_free(STAN_WORDS | _GENERATED)
        if not self.estimated:
            raise ModelError("Every parameter is a Constant. Make at least one Shared, Individual or Random.")

    def _check_equations(self) -> None:
        declared = {*self.states, *self.parameters, *self.derived, "t"}
        for name, line in (self.equations.declared | self.equations.assigned).items():
            if name in declared:
                hint = (
                    f"Set its rate of change, ddt_{name}." if name in self.initial else "Choose another name."
                )
                raise self.equations.error(
                    line, f"{name!r} is declared already, and cannot be set here. {hint}"
                )
            if name.startswith("ddt_") and name[4:] not in self.initial:
                problem = (
                    f"{name[4:]!r} is not a state with an initial value. {suggest(name[4:], self.initial)}"
                )
                raise self.equations.error(line, problem)
        for name in self.initial:
            if f"ddt_{name}" not in self.equations.assigned:
                raise ModelError(f"The equations never set ddt_{name}. Add a line: ddt_{name} = ...;")
        if self.equations.text.strip() and not self.initial:
            raise ModelError(
                "There are equations, but no state with an initial value. Pass None as equations."
            )
        if self.start is not None and not self.initial:
            raise self.start.error(0, "no state has an initial value. Write the start into the closed form.")

    def _check_uses(self) -> None:
        known = [*self.states, *self.parameters, *self.derived, "t"]
        for source in self.sources():
            rates = [f"ddt_{name}" for name in self.initial] if source is self.equations else []
            source.check_names(known + rates, _UNKNOWN)
        for source in self._before_solving():
            if not self.changing.isdisjoint(source.variables):
                raise source.error(0, _BEFORE_SOLVING)
        for name in self.estimated.keys() - self.needed_by(self.sources()):
            raise ModelError(f"The parameter {name!r} is used nowhere, so it cannot be estimated. Remove it.")


def _expression(origin: str, given: Any) -> Source:
    return Source(origin, given if isinstance(given, str) else repr(finite_number(given, origin)))


def _check_kinds(argument: str, given: Any, kind: Any, expected: str) -> None:
    if not isinstance(given, Mapping):
        raise ModelError(f"{argument} must be a dict by name, not {type(given).__name__}.")
    for name, value in given.items():
        if not isinstance(value, kind):
            raise ModelError(f"{argument}[{name!r}] must be {expected}, not {value!r}.")


def _in_order(definitions: dict[str, Source]) -> dict[str, Source]:
    uses = {name: [used for used in s.variables if used in definitions] for name, s in definitions.items()}
    try:
        return {name: definitions[name] for name in graphlib.TopologicalSorter(uses).static_order()}
    except graphlib.CycleError as error:
        raise ModelError(
            f"These definitions use each other in a circle: {' -> '.join(error.args[1])}."
        ) from None
