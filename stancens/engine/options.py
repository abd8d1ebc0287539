"""The options of `fit()`, checked before any process starts."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from ..errors import ModelError, suggest, whole_number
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


@dataclass(frozen=True)
class FitOptions:
    """How to fit a model. An option left out, or None, is chosen for you.

    Attributes:
        method: `"nuts"`, `"laplace"`, `"pathfinder"` or `"map"`.
        chains: Number of chains. An approximation returns `chains * draws` draws too.
        draws: Draws kept from each chain.
        seed: The same seed gives the same draws on the same machine.
        progress: Show a progress bar, and notices while compiling.
        warmup: Warm-up iterations for each chain.
        adapt_delta: Target acceptance rate; higher takes smaller steps.
        max_treedepth: A trajectory has at most `2 ** max_treedepth` steps.
        step_size: The step size at which warm-up starts.
        inits: Starting values by parameter name, in your units: a dict, or one for each chain.
        cores: How many cores to use. All of them by default.
        threads_per_chain: Threads that share one chain's units in an ODE model. A regression uses one.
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

    @classmethod
    def read(cls, **given: Any) -> "FitOptions":
        """Options from the keyword arguments of `fit()`."""
        known = [option.name for option in fields(cls)]
        for name in given.keys() - known:
            raise ModelError(f"fit() has no option {name!r}. {suggest(name, known)}")
        return cls(**{name: value for name, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ModelError(f"There is no method {self.method!r}. {suggest(self.method, METHODS)}")
        for name, smallest in _SMALLEST.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(value, name, smallest))
        for name, largest in (("adapt_delta", 1), ("step_size", float("inf"))):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < largest):
                raise ModelError(f"{name} must be above 0 and below {largest}, not {value!r}.")
        inits = self.chain_inits
        if len(inits) != self.chains or not all(isinstance(values, Mapping) for values in inits):
            raise ModelError(f"inits must be a dict by parameter name, or a list of {self.chains} of them.")

    @property
    def chain_inits(self) -> Sequence[Mapping[str, float]]:
        """The user's starting values for each chain; empty where none were given."""
        return self.inits if isinstance(self.inits, Sequence) else [self.inits or {}] * self.chains
