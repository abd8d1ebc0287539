"""The options of `fit()`, checked before any process starts."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

from ..errors import ModelError, StancensWarning, suggest, warn, whole_number
from ..parallel import available_cores

METHODS = ("nuts", "laplace", "pathfinder", "map")
_SMALLEST = {
    "chains": 1,
    "draws": 1,
    "warmup": 0,
    "max_treedepth": 1,
    "cores": 1,
    "threads_per_chain": 1,
    "seed": 0,
}
_MOST_DRAWS = 10_000_000  # over all chains
_LARGEST = {
    "chains": 1_000,
    "warmup": 50_000_000,
    "max_treedepth": 25,
    "cores": 4_096,
    "threads_per_chain": 4_096,
}
_FOR_DRAWS = ("chains", "draws", "warmup", "adapt_delta", "max_treedepth", "step_size")


@dataclass(frozen=True)
class FitOptions:
    """How to fit a model. An option left out, or None, is chosen for you.

    `warmup`, `adapt_delta`, `max_treedepth` and `step_size` belong to NUTS, so they apply to an approximation
    only if it gives way to NUTS. `"map"` makes no draws, and warns of options that concern them.

    Attributes:
        method: `"nuts"`, `"laplace"`, `"pathfinder"` or `"map"`.
        chains: Number of chains, at most 1,000. An approximation returns `chains * draws` draws too.
        draws: Draws kept from each chain; at most 10 million over all chains.
        seed: The same seed gives the same draws on the same machine.
        progress: Show a progress bar, and notices while compiling.
        warmup: Warm-up iterations for each chain, at most 50 million. With 0, nothing is adapted.
        adapt_delta: Target acceptance rate; higher takes smaller steps.
        max_treedepth: A trajectory has at most `2 ** max_treedepth` steps. At most 25.
        step_size: The step size at which warm-up starts.
        inits: Starting values by parameter name, in your units: a dict, or one for each chain.
        cores: How many cores to use, at most 4,096. By default, all that the process is allowed.
        threads_per_chain: Threads that share one chain's units in an ODE model, at most 4,096.
            A regression uses one, as does a stand-in.
        stand_in: Whether NUTS may run on polynomials that stand in for an ODE solver, which then corrects
            the draws. With False it calls the solver at every step, for the same posterior in far more time.
    """

    method: str = "nuts"
    chains: int = 4
    draws: int = 1000
    seed: int = field(default_factory=lambda: secrets.randbits(31))
    progress: bool = True
    warmup: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    step_size: float | None = None
    inits: Mapping[str, float] | Sequence[Mapping[str, float]] | None = None
    cores: int = field(default_factory=available_cores)
    threads_per_chain: int | None = None
    stand_in: bool = True

    @classmethod
    def read(cls, **given: Any) -> "FitOptions":
        """Options from the keyword arguments of `fit()`. A saved fit's options are not held to the limits."""
        known = [option.name for option in fields(cls)]
        for name in given.keys() - known:
            raise ModelError(f"fit() has no option {name!r}. {suggest(name, known)}")
        options = cls(**{name: value for name, value in given.items() if value is not None})
        options._check_limits()
        for name in ("progress", "stand_in"):
            if (value := getattr(options, name)) not in (True, False):
                raise ModelError(f"{name} must be True or False, not {value!r}.")
        return options._without_unused()

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ModelError(f"There is no method {self.method!r}. {suggest(self.method, METHODS)}")
        for name, smallest in _SMALLEST.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(value, name, smallest))
        for name, largest in (("adapt_delta", 1), ("step_size", math.inf)):
            if (value := getattr(self, name)) is not None:
                if not (isinstance(value, Real) and 0 < float(value) < largest):
                    raise ModelError(f"{name} must be above 0 and below {largest}, not {value!r}.")
                object.__setattr__(self, name, float(value))
        if isinstance(self.inits, Sequence) and len(self.inits) == self.chains:
            object.__setattr__(self, "inits", [self._starting_values(values) for values in self.inits])
        elif self.inits is not None:
            object.__setattr__(self, "inits", self._starting_values(self.inits))

    @property
    def chain_inits(self) -> Sequence[Mapping[str, float]]:
        """The user's starting values for each chain; empty where none were given."""
        return self.inits if isinstance(self.inits, Sequence) else [self.inits or {}] * self.chains

    def _starting_values(self, given: Any) -> dict[str, float]:
        if not isinstance(given, Mapping):
            raise ModelError(f"inits must be a dict by parameter name, or a list of {self.chains} of them.")
        values = {}
        for name, value in given.items():
            try:
                values[name] = float(value)
            except TypeError, ValueError:
                raise ModelError(f"inits needs one number for {name!r}, not {value!r}.") from None
        return values

    def _check_limits(self) -> None:
        for name, largest in _LARGEST.items():
            if (getattr(self, name) or 0) > largest:
                raise ModelError(f"{name} is over the limit of {largest:,}. Ask for that or less.")
        if self.chains * self.draws > _MOST_DRAWS:
            raise ModelError(
                f"chains times draws is over the limit of {_MOST_DRAWS:,}. "
                f"Ask for fewer draws: at most {_MOST_DRAWS // self.chains:,} for each chain."
            )

    def _without_unused(self) -> "FitOptions":
        """Warn of options that can have no effect, and drop them, so that refits do not warn again."""
        if self.method == "map":
            first, *others = self.chain_inits
            if any(values != first for values in others):
                warn("method='map' has no chains, so only the first of inits is used.", StancensWarning)
            return replace(self, inits=first or None)._without(_FOR_DRAWS, "method='map' makes no draws")
        return self._without(["adapt_delta"], "warmup=0 adapts nothing") if self.warmup == 0 else self

    def _without(self, names: Sequence[str], reason: str) -> "FitOptions":
        defaults = {name: getattr(FitOptions, name) for name in names}
        if given := [name for name, default in defaults.items() if getattr(self, name) != default]:
            warn(f"{reason}, so leave out what has no effect: {', '.join(given)}.", StancensWarning)
        return replace(self, **defaults)
