"""What every way of fitting returns: draws in the user's terms, and a verdict on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..errors import whole_number
from .convergence import Convergence, convergence

_BY_PARAMETER = {"standard_error", "log_scale"}


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws by parameter name, in the user's units.

    Attributes:
        names: The parameters that users see.
        values: Shape (chain, draw, parameter).
        auxiliary: Other arrays that the model needs later, each of shape (chain, draw, ...).
            A mode has one draw, and holds `standard_error` and `log_scale` by parameter here.
        stats: Sampler statistics under ArviZ's names, each of shape (chain, draw).
    """

    names: tuple[str, ...]
    values: Floats
    auxiliary: Mapping[str, Floats] = field(default_factory=dict)
    stats: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of draws in each."""
        return self.values.shape[0], self.values.shape[1]

    @property
    def size(self) -> int:
        """The number of samples: draws over all chains."""
        return self.shape[0] * self.shape[1]

    def samples(self, names: Sequence[str]) -> Floats:
        """The named parameters with the chains end to end: shape (sample, name)."""
        position = {name: i for i, name in enumerate(self.names)}
        return self.values.reshape(self.size, len(self.names))[:, [position[name] for name in names]]

    def auxiliary_samples(self, key: str) -> Floats:
        """An auxiliary array with the chains end to end: shape (sample, ...)."""
        return self.auxiliary[key].reshape(self.size, *self.auxiliary[key].shape[2:])

    def take(self, samples: Integers) -> "Draws":
        """Some of the samples: as a single chain, or as a chain for each row of `samples`."""
        at = np.unravel_index(np.atleast_2d(samples), self.shape)
        auxiliary = {key: array[at] for key, array in self.auxiliary.items()}
        return Draws(self.names, self.values[at], auxiliary, {key: a[at] for key, a in self.stats.items()})

    @classmethod
    def joined(cls, parts: Mapping[str, "Draws"]) -> "Draws":
        """The parts side by side, with the names in each prefixed by its key."""
        first, *others = parts.values()
        if list(parts) == [""]:
            return first
        names = tuple(prefix + name for prefix, part in parts.items() for name in part.names)
        auxiliary = {prefix + key: a for prefix, part in parts.items() for key, a in part.auxiliary.items()}
        for key in _BY_PARAMETER & first.auxiliary.keys():
            auxiliary[key] = np.concatenate([auxiliary.pop(prefix + key) for prefix in parts], axis=-1)
        return cls(
            names, np.concatenate([part.values for part in (first, *others)], -1), auxiliary, first.stats
        )

    def part(self, prefix: str) -> "Draws":
        """One of the parts that were joined."""
        if not prefix:
            return self
        own = [i for i, name in enumerate(self.names) if name.startswith(prefix)]
        auxiliary = {
            key.removeprefix(prefix): a for key, a in self.auxiliary.items() if key.startswith(prefix)
        }
        auxiliary |= {key: self.auxiliary[key][..., own] for key in _BY_PARAMETER & self.auxiliary.keys()}
        names = tuple(self.names[i].removeprefix(prefix) for i in own)
        return Draws(names, self.values[..., own], auxiliary, self.stats)

    def thinned(self, count: int | None, argument: str = "draws") -> "Draws":
        """About `count` evenly spaced draws in all, as many from each chain. None keeps every draw."""
        if count is None or whole_number(count, argument, 1) >= self.size:
            return self
        chains, length = min(self.shape[0], count), self.shape[1]
        each = -(-count // chains)
        return self.take(length * np.arange(chains)[:, None] + np.arange(each) * length // each)

    @cached_property
    def convergence(self) -> Convergence:
        """R-hat and effective sample sizes, by parameter."""
        return convergence(self.values)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Whether a fit can be trusted.

    Attributes:
        method: What made the draws: `"nuts"`, `"laplace"`, `"pathfinder"`, `"map"` or `"prior"`.
            It is `"nuts"` when an approximation was asked for and failed its check.
        route: How, in a few words.
        problems: What went wrong and what to try. Empty when all is well.
        notes: Why this route was taken, and anything else worth knowing.
        divergences: Divergent transitions after warm-up.
        pareto_k: The tail shape of an approximation's importance weights; under 0.7 is good.
        importance_ess: An approximation's effective number of draws.
        solver_error: For ODE models, how far the solution moved under tighter tolerances.
    """

    method: str
    route: str
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    divergences: int = 0
    pareto_k: float | None = None
    importance_ess: float | None = None
    solver_error: float | None = None

    @property
    def ok(self) -> bool:
        """True when no check failed."""
        return not self.problems

    def __repr__(self) -> str:
        verdict = "no problems found" if self.ok else "PROBLEMS"
        return "\n".join([f"{self.route}: {verdict}", *(f"- {line}" for line in self.problems + self.notes)])


@dataclass(frozen=True)
class Posterior:
    """Draws with their diagnostics."""

    draws: Draws
    diagnostics: Diagnostics

    @classmethod
    def at_mode(
        cls, names: tuple[str, ...], estimate: Floats, error: Floats, positive: list[bool], doubt: str | None
    ) -> "Posterior":
        """A single draw with its standard errors. A positive parameter's interval is on the log scale."""
        auxiliary = {"standard_error": error[None, None], "log_scale": np.array([[positive]], float)}
        problems = (f"The estimates are not reliable: {doubt}. Give more informative priors.",)
        diagnostics = Diagnostics("map", "Posterior mode", problems if doubt else ())
        return cls(Draws(names, estimate[None, None], auxiliary), diagnostics)

    @classmethod
    def of_prior(cls, draws: Draws) -> "Posterior":
        return cls(draws, Diagnostics("prior", "Draws from the prior"))

    def with_diagnostics(self, **changes: Any) -> "Posterior":
        return Posterior(self.draws, replace(self.diagnostics, **changes))
