"""What users write to declare states, parameters and observations."""

from dataclasses import KW_ONLY, dataclass
from math import inf, isfinite, isnan
from numbers import Real
from typing import Any

from ..censoring import LeftSide
from ..errors import ModelError
from ..families import Family, HazardFamily
from ..families import family as find_family
from .bounds import Bounds

Expression = str | float


def finite_number(value: Any, what: str) -> float:
    """`value` as a float, or an error that says `what` it was meant to be."""
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value):
        raise ModelError(f"{what} must be a finite number, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class State:
    """One state of the system.

    Attributes:
        initial: Its value at `t0`: a number, or an expression in the parameters.
        positive: Whether it can never be negative. It is then integrated as its logarithm, unless it
            starts at 0.
        solution: In place of `initial` and an equation, its value in closed form: an expression in `t`,
            the parameters and other states.
    """

    initial: Expression | None = None
    _: KW_ONLY
    positive: bool = False
    solution: str | None = None

    def __post_init__(self) -> None:
        if (self.initial is None) == (self.solution is None):
            raise ModelError("A State takes an initial value, or else solution= in closed form.")
        if self.initial is not None and not isinstance(self.initial, str):
            object.__setattr__(self, "initial", finite_number(self.initial, "A State's initial value"))
            if self.positive and float(self.initial) < 0:
                raise ModelError(f"A positive State cannot start at {self.initial}.")


@dataclass(frozen=True)
class Constant:
    """A known value: a number, or the name of a column with one value for each unit."""

    value: float | str

    def __post_init__(self) -> None:
        if not isinstance(self.value, str):
            object.__setattr__(self, "value", finite_number(self.value, "A Constant that is not a column"))


@dataclass(frozen=True)
class Varying:
    """A known value that changes within a unit. Before a unit's first value and after its last, those hold.

    Attributes:
        column: Its values at the rows' times. It may be empty on some rows, and so may the outcome.
        interpolate: `"previous"` keeps each value until the next, and `"linear"` joins them by lines.
    """

    column: str
    interpolate: str = "previous"

    def __post_init__(self) -> None:
        if not isinstance(self.column, str):
            raise ModelError(f"Varying takes the name of a column, not {self.column!r}.")
        if self.interpolate not in ("previous", "linear"):
            raise ModelError(f"interpolate must be 'previous' or 'linear', not {self.interpolate!r}.")


@dataclass(frozen=True)
class Estimated:
    """Base of the parameters that are estimated."""

    guess: float
    _: KW_ONLY
    formula: str | None = None
    group: str | None = None
    lower: float | None = 0.0
    upper: float | None = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        object.__setattr__(self, "guess", finite_number(self.guess, f"The guess in {kind}"))
        for name, open_end in (("lower", -inf), ("upper", inf)):
            end = getattr(self, name)
            if end is not None and (not isinstance(end, Real) or isnan(end)):
                raise ModelError(f"{kind}: {name} must be a number, or None for no bound, not {end!r}.")
            object.__setattr__(self, name, None if end is None or end == open_end else float(end))
        if not self.bounds.holds(self.guess):
            raise ModelError(
                f"{kind}: the guess {self.guess:g} must lie strictly between {self.bounds.lower:g} "
                f"and {self.bounds.upper:g}. Parameters are positive unless you pass lower=None."
            )
        if not isinstance(self.formula, str | None):
            raise ModelError(f'{kind}: formula must be text, such as "weight + sex", not {self.formula!r}.')

    @property
    def bounds(self) -> Bounds:
        """The interval that holds its values."""
        return Bounds(-inf if self.lower is None else self.lower, inf if self.upper is None else self.upper)

    @property
    def scale(self) -> float:
        """What counts as a large change on the unconstrained scale."""
        return 1.0 if self.bounds.kind else max(abs(self.guess), 1.0)


class Shared(Estimated):
    """A parameter with no random variation between units. Its arguments are those of `Random`."""


class Random(Estimated):
    """A parameter that varies between units, around a population median.

    It is log-normal by default, normal with `lower=None`, and logit-normal with two bounds.

    Attributes:
        guess: A rough value. The search starts there, and the default prior is centred on it.
        formula: Covariates, such as `"log(weight / 70) + sex"`. They act on the unconstrained scale.
            An `offset(...)` is added with no coefficient.
        group: A column, such as a site, whose levels each hold whole units and add an effect of their own.
        lower: The lower bound, or None.
        upper: The upper bound, or None.
    """


class Individual(Estimated):
    """A parameter with its own value in each unit, unpooled. It takes a guess, `lower` and `upper`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.formula is not None or self.group is not None:
            raise ModelError("An Individual parameter is unpooled, so takes no formula or group. Use Random.")


class Observation:
    """One outcome, and its distribution given the states.

    Args:
        outcome: How it was recorded, as on the left of a formula: `"limits(conc, left=0.1)"`.
        family: A family, or its name. It is `"normal"` if left out, except that `survival(...)` needs one.
        **parameters: An expression for each of the family's parameters: `mu="log(C)", sigma="sigma"`.
    """

    def __init__(self, outcome: str, family: str | Family | None = None, **parameters: Expression) -> None:
        self.left_side = LeftSide.parse(outcome)
        if family is None and self.left_side.form == "survival":
            raise ModelError(
                f"The observation {outcome!r} is a time to an event, so it needs a family, such as "
                '"weibull", "lognormal" or "exponential". Give it as the second argument.'
            )
        self.family = find_family("normal" if family is None else family)
        if isinstance(self.family, HazardFamily):
            raise ModelError(f"An observation cannot have the {self.family.name} family. Use 'weibull', say.")
        if not isinstance(self.family, Family):
            raise ModelError(f"The observation {outcome!r} needs a distribution. Quantile is for Regression.")
        if parameters.keys() != set(self.family.parameters):
            raise ModelError(
                f"The observation {outcome!r} has the {self.family.name} family, which needs an expression "
                f"for {', '.join(self.family.parameters)}; got {', '.join(parameters) or 'none'}."
            )
        self.parameters = {
            name: value if isinstance(value := parameters[name], str) else finite_number(value, name)
            for name in self.family.parameters
        }

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.parameters.items())
        return f"{self.left_side.text} ~ {self.family.name}({arguments})"
