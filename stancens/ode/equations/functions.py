"""The Stan functions that hold the user's expressions. Those in stan/ode_*.stan call them by name."""

from collections.abc import Iterable, Mapping, Sequence

from ...codegen.program import Fragment, library
from .source import Source
from .system import System

_UNIT = "array[] real theta_, data array[] real constants_"
_ROW = f"data real t, array[] real x_, {_UNIT}"

SMALLEST_SIGMA = 1e-100
_PROPORTIONAL_ERROR = """// A proportional error vanishes with a state, which may end just below 0.
{0} = abs({0}) < {1} ? {1} : abs({0});"""


def observation_functions(system: System) -> list[Fragment]:
    """Each outcome's family parameters and log-likelihood, and the derived quantities."""
    width = family_width(system)
    parameters, log_liks = [], []
    for observation, outcome in zip(system.observations, system.outcomes, strict=True):
        family, position = observation.family, {name: i for i, name in enumerate(outcome, 1)}
        parameters.append(_fill(system, dict(enumerate(outcome.values(), 1))))
        if family.scale and system.needed_by([outcome[family.scale]]) & {*system.changing, *system.constants}:
            parameters[-1] += "\n" + _PROPORTIONAL_ERROR.format(
                f"result_[{position[family.scale]}]", SMALLEST_SIGMA
            )
        values = {name: f"p[{i}]" for name, i in position.items()} | {
            k: repr(v) for k, v in family.fixed.items()
        }
        log_liks.append(f"result = {family.stan_log_lik('code', 'y', 'y_upper', values)};")
    own = f"""
        // An outcome's family parameters at time t, given the states x_.
        array[] real family_parameters(int outcome_, {_ROW}) {{
          array[{width}] real result_ = rep_array(0.0, {width});
          {_branches("outcome_", parameters)}
          return result_;
        }}"""
    by_outcome = f"""
        real outcome_log_lik(int outcome, int code, data real y, data real y_upper, array[] real p) {{
          real result;
          {_branches("outcome", log_liks)}
          return result;
        }}"""
    named = {i: Source("derived", name) for i, name in enumerate(system.definitions, 1)}
    derived = _array_function(system, "derived_quantities", _ROW, len(named), named)
    return [
        Fragment(own),
        derived,
        *_varying_functions(system),
        Fragment(by_outcome, library_file="ode_glue"),
    ]


def solver_functions(system: System, methods: Sequence[str], dosed: bool) -> list[Fragment]:
    """The differential equations, a call of each of Stan's solvers in `methods`, and what starts them.

    With no methods, the equations are linear, and stan/ode_linear.stan solves them.
    """
    size = len(system.initial)
    position = {name: i for i, name in enumerate(system.initial, 1)}
    needed = system.needed_by([system.equations])
    # The solver carries a sensitivity for each parameter passed, so pass only those that it needs.
    slots = {name: value for name, value in _slots(system).items() if name in needed and name not in position}
    passed = {name: value for name, value in slots.items() if name not in system.varying}
    declared = "".join(f", {'data ' * (name in system.constants)}real {name}" for name in passed)
    if system.varying_in_equations:
        declared, passed = f"{declared}, data array[] real constants_", passed | {"constants_": "constants_"}
    infused = " + rate_into_state(rate_, {})" * dosed
    body = [
        *(f"real {name} = state_value(y_[{i}], scale_[{i}]);" for name, i in position.items()),
        *(f"real {name} = {slots[name]};" for name in system.varying if name in slots),
        *_definitions(system, needed),
        *(f"real ddt_{name};" for name in position if f"ddt_{name}" not in system.equations.declared),
        f"vector[{size}] result_;",
        system.stan(system.equations),
        *(
            f"result_[{i}] = state_slope(ddt_{name}{infused.format(i)}, {name}, scale_[{i}]);"
            for name, i in position.items()
        ),
    ]
    arguments = ", ".join([*["rate"] * dosed, "scale", *passed.values()])
    calls = [
        f"""result = ode_{method}_tol(
            derivatives, y, start, times, solver[2], solver[3], to_int(solver[4]),
            {arguments}
        );"""
        for method in methods
    ]
    lag, bioavailability, rate, duration = (
        {position[name]: source for name, source in given.items()}
        for given in (system.lag, system.bioavailability, system.rate, system.duration)
    )
    switches = dict(enumerate(system.switches, 1))
    lines = "\n".join(body)
    derivatives = f"""
        // The differential equations. A state that is declared positive is solved for as its logarithm.
        vector derivatives(real t, vector y_, {"array[] real rate_, " * dosed}array[] int scale_{declared}) {{
          {lines}
          return result_;
        }}"""
    advance = f"""
        // solver holds the method, its relative and absolute tolerances, and its most steps.
        array[] vector advance(
          vector y, real start, array[] real times, {"array[] real rate, " * dosed}array[] int scale,
          {_UNIT}, data array[] real solver
        ) {{
          array[size(times)] vector[{size}] result;
          {_branches("solver[1]", calls)}
          return result;
        }}"""
    if not methods:
        advance = f"""
        vector unit_derivatives(
          real t, vector y, {"array[] real rate, " * dosed}array[] int scale, {_UNIT}
        ) {{
          return derivatives(t, y, {arguments});
        }}"""
    return [
        Fragment(derivatives),
        _array_function(system, "initial_states", _UNIT, size, dict(enumerate(system.initial.values(), 1))),
        _array_function(system, "dose_lags", _UNIT, size, lag),
        _array_function(system, "bioavailabilities", _UNIT, size, bioavailability, otherwise=1),
        _array_function(system, "infusion_rates", _UNIT, size, rate),
        _array_function(system, "infusion_durations", _UNIT, size, duration),
        _array_function(system, "start_time", _UNIT, 1, {1: system.start} if system.start else {}),
        Fragment(
            f"int equations_are_linear() {{\nreturn {int(2 not in system.degrees)};\n}}",
            library_file="ode_glue",
        ),
        _array_function(system, "switch_times", _UNIT, len(switches), switches),
        Fragment(f"int n_switch_times() {{\nreturn {len(switches)};\n}}\n{advance}", library_file="ode_glue"),
    ]


def family_width(system: System) -> int:
    """The most parameters that any outcome's family has."""
    return max(map(len, system.outcomes))


def _slots(system: System) -> dict[str, str]:
    """Where each name's value is found among a function's arguments."""
    vectors: dict[str, Iterable[str]] = {
        "theta_": system.estimated,
        "constants_": system.constants,
        "x_": system.initial,
    }
    slots = {name: f"{vector}[{i}]" for vector, names in vectors.items() for i, name in enumerate(names, 1)}
    table = f"constants_, {len(system.constants)}, {len(system.varying) + 1}"
    for column, (name, declared) in enumerate(system.varying.items(), 2):
        slots[name] = f"varying_value(t, {table}, {column}, {int(declared.interpolate == 'linear')})"
    return slots


def _varying_functions(system: System) -> list[Fragment]:
    values = ", ".join(slot for name, slot in _slots(system).items() if name in system.varying)
    held = f"""
        // The constants, with every varying quantity held at its value at t.
        array[] real constants_at(data real t, data array[] real constants_) {{
          return append_array(constants_[1:{len(system.constants)}], {{t, {values}}});
        }}"""
    return [Fragment(held, library_file="ode_glue"), library("ode_varying")]


def _definitions(system: System, needed: set[str]) -> list[str]:
    return [
        system.stan(source, f"real {name} = ", ";")
        for name, source in system.definitions.items()
        if name in needed
    ]


def _fill(system: System, cells: Mapping[int, Source]) -> str:
    needed = system.needed_by(cells.values())
    return "\n".join(
        [
            *(f"real {name} = {slot};" for name, slot in _slots(system).items() if name in needed),
            *_definitions(system, needed),
            *(system.stan(source, f"result_[{i}] = ", ";") for i, source in cells.items()),
        ]
    )


def _array_function(
    system: System, name: str, arguments: str, size: int, cells: Mapping[int, Source], otherwise: int = 0
) -> Fragment:
    """One that holds none of the user's expressions is of no interest to a reader."""
    body = [
        f"array[{size}] real result_ = rep_array({otherwise}.0, {size});",
        _fill(system, cells),
        "return result_;",
    ]
    text = "\n".join([f"array[] real {name}({arguments}) {{", *filter(None, body), "}"])
    return Fragment(text, library_file="" if cells else "ode_glue")


def _branches(selector: str, bodies: Sequence[str]) -> str:
    if len(bodies) == 1:
        return bodies[0]
    return " else ".join(f"if ({selector} == {i}) {{\n{body}\n}}" for i, body in enumerate(bodies, 1))
