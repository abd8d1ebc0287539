"""What the rest of the package may ask of a family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ..arrays import Floats
from ..codegen.program import Fragment
from ..codegen.rows import StanRows
from ..errors import ModelError
from .elementwise import log1m_exp, quiet
from .integration import Curve, area_under
from .parameters import Parameter

# The values of a family's parameters, by name.
Values = Mapping[str, Any]
# The weighted log-likelihood of some rows, given the location's coefficients and the other parameters.
Total = Callable[[Floats, Values], Floats]


class EffectMeasure(NamedTuple):
    """A quantity whose change `fit.effects()` reports. If its name ends in `ratio`, `value` is a logarithm.

    `applies` says whether it suits a predictor that moves the parameters of these names.
    """

    value: Callable[[Any, Values], Floats]
    applies: Callable[[Set[str]], bool] = lambda moved: True


@dataclass(frozen=True, repr=False)
class BaseFamily:
    """The parameters that describe an outcome, whether or not they make a whole distribution.

    Attributes:
        name: The name that `family=` takes.
        declared: Its parameters, the location first.
        positive: Whether the outcome is above 0, and is modelled through its logarithm.
        direction: 1 if a larger location means larger outcomes; -1 if smaller ones, as a log hazard does.
        aliases: Other packages' names for it, which an error message can then correct.
    """

    name: str
    declared: tuple[Parameter, ...]
    positive: bool = field(default=False, kw_only=True)
    direction: int = field(default=1, kw_only=True)
    aliases: str = field(default="", kw_only=True)

    def __repr__(self) -> str:
        return f"Family({', '.join([repr(self.name), *self._settings])})"

    def describe(self) -> str:
        """Its name, with any fixed parameter."""
        return ", ".join([self.name, *self._settings])

    @property
    def _settings(self) -> list[str]:
        return [f"{name}={value:g}" for name, value in self.fixed.items()]

    def to_dict(self) -> dict[str, Any]:
        """Plain values from which `family_from_dict` rebuilds the family."""
        return {"name": self.name, **self.fixed}

    @property
    def fixed(self) -> dict[str, float]:
        """The values of the parameters that are not estimated."""
        return {p.name: p.fixed for p in self.declared if p.fixed is not None}

    @property
    def free(self) -> tuple[Parameter, ...]:
        """The others."""
        return tuple(p for p in self.declared if p.fixed is None)

    @property
    def parameters(self) -> tuple[str, ...]:
        """Their names, which are the keywords that the methods take."""
        return tuple(p.name for p in self.free)

    @property
    def location(self) -> str:
        """The name of the parameter that a regression's main formula predicts."""
        return self.declared[0].name

    @property
    def scale(self) -> str | None:
        """The name of its scale parameter, if it has one."""
        return next((p.name for p in self.declared if p.role == "scale"), None)

    @property
    def has_sigma(self) -> bool:
        return self.scale is not None

    @property
    def shape(self) -> Parameter | None:
        """Its shape parameter, if it has one."""
        return next((p for p in self.declared if p.role == "shape"), None)

    @property
    def central_quantile(self) -> float:
        """The quantile that plots show by default."""
        return 0.5

    @property
    def effect_measures(self) -> dict[str, EffectMeasure]:
        """What `fit.effects()` reports besides means."""
        return {}

    @property
    def coefficient_scale(self) -> str:
        """What a coefficient of the location is, such as a log hazard ratio."""
        return "log time ratio" if self.positive else ""

    @property
    def inner(self) -> "Family":
        """The family that it wraps, or else itself."""
        return cast("Family", self)

    @property
    def residual_family(self) -> "Family | None":
        """A location and a scale for `linear(y)`, whose fit sets default priors. None without a scale."""
        return None

    def smooth_over(self, name: str, params: Values) -> Any:
        """How far a parameter may move, on the scale of its link, before the log-likelihood bends."""
        return params[self.scale] if self.scale and name == self.location else 1.0

    @quiet
    def linear(self, y: Any) -> Floats:
        """y, or log y under a positive family, for which anything up to 0 is -inf."""
        y = np.asarray(y, float)
        return np.log(np.maximum(y, 0)) if self.positive else y

    def _values(self, params: Values) -> tuple[Floats, ...]:
        """An array for each of the declared parameters. One outside its range is NaN, as in SciPy."""
        if params.keys() != set(self.parameters):
            raise ModelError(
                f"The {self.name} family takes the parameters {', '.join(self.parameters)}; "
                f"got {', '.join(params) or 'none'}."
            )
        pairs = ((p, np.asarray(params.get(p.name, p.fixed), float)) for p in self.declared)
        return tuple(np.where(v > 0, v, np.nan) if p.positive and (v <= 0).any() else v for p, v in pairs)


class Distribution(BaseFamily, ABC):
    """A distribution for the outcome, in NumPy.

    Methods take the family's `parameters` as keywords, and broadcast all their arguments.
    A bound that is None or infinite is open.
    """

    @abstractmethod
    def log_lik(
        self, lower: Any, upper: Any, truncation: tuple[Any, Any] | None = None, **params: Any
    ) -> Floats:
        """Log probability that the outcome is in (lower, upper], or its log density where the two are equal.

        Args:
            lower: The lower bounds.
            upper: The upper bounds.
            truncation: The window outside which a row would not have been seen. The bounds are cut to
                it, and the result is divided by its mass. A missing row (both ends open) gives 0.
            **params: The family's parameters.
        """

    @abstractmethod
    def log_pdf(self, y: Any, **params: Any) -> Floats:
        """Log density of y, on the outcome's own scale."""

    @abstractmethod
    def log_cdf(self, y: Any, **params: Any) -> Floats:
        """log P(Y <= y)."""

    @abstractmethod
    def log_sf(self, y: Any, **params: Any) -> Floats:
        """log P(Y > y)."""

    @abstractmethod
    def quantile(self, p: Any, **params: Any) -> Floats:
        """The y at which P(Y <= y) is p."""

    @quiet
    def inverse_log_sf(self, log_p: Any, **params: Any) -> Floats:
        """The y at which log P(Y > y) is `log_p`."""
        return self.quantile(np.exp(log1m_exp(log_p)), **params)

    @quiet
    def log_hazard(self, y: Any, **params: Any) -> Floats:
        """The logarithm of the density divided by P(Y > y)."""
        return self.log_pdf(y, **params) - self.log_sf(y, **params)

    @property
    def breaks(self) -> tuple[float, ...]:
        """The times at which the hazard may jump or change its form."""
        return ()

    def survival_curve(self, **params: Any) -> Curve:
        """`log_sf` at these parameters, to be called for many times."""
        return partial(self.log_sf, **params)

    @quiet
    def time_alive(self, start: Floats, end: Floats, discount: Any = 0.0, **params: Any) -> Floats:
        """The mean time lived from `start` to `end` by those alive at `start`, discounted from there."""
        log_sf = self.survival_curve(**params)
        at_start = log_sf(start)
        return area_under(
            lambda t: np.exp(log_sf(t) - at_start - discount * (t - start)), start, end, self.breaks
        )

    def mean(self, **params: Any) -> Floats:
        """E[Y]: inf where it diverges, NaN where it is undefined."""
        return self.mean_between(None, None, **params)

    @abstractmethod
    def mean_between(self, lower: Any, upper: Any, **params: Any) -> Floats:
        """E[Y | lower < Y <= upper]. Equal bounds give that value."""

    @abstractmethod
    def clipped_mean(self, left: Any, right: Any, **params: Any) -> Floats:
        """E[min(max(Y, left), right)]: the restricted mean, or the mean of what a Tobit outcome records."""

    @abstractmethod
    def sample(
        self, rng: np.random.Generator, lower: Any = -np.inf, upper: Any = np.inf, **params: Any
    ) -> Floats:
        """One draw of Y given lower < Y <= upper for each cell. Equal bounds give that value."""


class Family(Distribution):
    """A distribution that can be fitted, since it exists in Stan too. Get one from `stancens.family`."""

    def linear_total(
        self, lower: Floats, upper: Floats, weights: Floats, matrix: Floats, base: Floats
    ) -> Total | None:
        """Any quicker way to sum `log_lik` over rows of one kind whose location is `base + matrix @ b`."""
        return None

    @property
    @abstractmethod
    def equation(self) -> str:
        """The model, for the header of a Stan program."""

    @property
    def stan_linear_form(self) -> str | None:
        """Statements that let `stan_sum` take rows that are `linear`. None if it cannot."""
        return None

    def stan_declarations(self) -> str:
        """Of the data that the family itself needs."""
        return "".join(f"\nreal {name};" for name in self.fixed)

    def stan_data(self) -> dict[str, Any]:
        return dict(self.fixed)

    @abstractmethod
    def stan_functions(self) -> list[Fragment]:
        """Everything that `stan_log_lik` and `stan_sum` call."""

    @abstractmethod
    def stan_log_lik(self, code: str, y: str, y_upper: str, values: Mapping[str, str]) -> str:
        """One row's log-likelihood, given expressions for the parameters and their links, by name."""

    @abstractmethod
    def stan_sum(self, rows: StanRows) -> Fragment:
        """The statements that add the rows' weighted log-likelihood to the target, and what they prepare."""

    @abstractmethod
    def stan_by_row(self, rows: StanRows) -> tuple[Fragment, str, str]:
        """Statements to come before a loop over exact rows; and row n's log density and log survival."""
