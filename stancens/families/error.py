"""What every error distribution gives, and what follows from its density and two tails."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..arrays import Floats
from .elementwise import LOG_HALF, filled, log1m_exp, log_diff_exp, patch, quiet

# An interval that holds less than this share of its tail is integrated: the difference would lose digits.
NARROW = 0.01
_GAUSS_NODE = np.sqrt(0.15)


@dataclass(frozen=True)
class ErrorDistribution:
    """The distribution of a standardised outcome e: the NumPy twin of `stan/<name>.stan`.

    Every method broadcasts, and ends with the shape parameter if the distribution has one.

    Attributes:
        name: The Stan file, and the prefix of its functions.
        title: What a statistician calls it.
        shape: The name of its shape parameter, if it has one.
        needs: Other Stan files that it calls.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    shape: ClassVar[str | None] = None
    needs: ClassVar[tuple[str, ...]] = ()

    def log_pdf(self, z: Any, *shape: Any) -> Floats:
        """Log density."""
        raise NotImplementedError

    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        """log P(e <= z)."""
        raise NotImplementedError

    def log_sf(self, z: Any, *shape: Any) -> Floats:
        """log P(e > z)."""
        raise NotImplementedError

    def inverse_log_cdf(self, log_p: Any, *shape: Any) -> Floats:
        """The z at which `log_cdf` is `log_p`."""
        raise NotImplementedError

    def inverse_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        """The z at which `log_sf` is `log_p`."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], *shape: Any) -> Floats:
        """Unbounded draws."""
        raise NotImplementedError

    def mean_between(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """E[e | z_lower < e <= z_upper]. Families on the real line need it."""
        raise NotImplementedError

    def log_tilted_mass(self, tilt: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """log E[exp(tilt * e); z_lower < e <= z_upper], for tilt > 0. Positive families need it."""
        raise NotImplementedError

    @quiet
    def log_interval(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """log P(z_lower < e <= z_upper) for finite ends, taken in the nearer tail."""
        outer = filled(0.0, z_lower, z_upper, *shape)
        outer += self.log_cdf(z_upper, *shape)
        high = outer > LOG_HALF
        outer = patch(outer, high, self.log_sf, z_lower, *shape)
        inner = patch(np.empty_like(outer), high, self.log_sf, z_upper, *shape)
        inner = patch(inner, ~high, self.log_cdf, z_lower, *shape)
        narrow = outer - inner < NARROW
        return patch(log_diff_exp(outer, inner), narrow, self._log_narrow, z_lower, z_upper, *shape)

    @quiet
    def log_mass(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """`log_interval` for ends that may be infinite."""
        open_below, open_above = np.isneginf(z_lower), np.isposinf(z_upper)
        mass = filled(0.0, z_lower, z_upper, *shape)
        mass = patch(mass, open_below & ~open_above, self.log_cdf, z_upper, *shape)
        mass = patch(mass, open_above & ~open_below, self.log_sf, z_lower, *shape)
        return patch(mass, ~open_below & ~open_above, self.log_interval, z_lower, z_upper, *shape)

    @quiet
    def quantile_between(self, p: Any, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """The quantile of e given z_lower < e <= z_upper, found from whichever tail it lies in."""
        mass = self.log_mass(z_lower, z_upper, *shape)
        below = np.logaddexp(self.log_cdf(z_lower, *shape), np.log(p) + mass)
        above = np.logaddexp(self.log_sf(z_upper, *shape), np.log1p(-p) + mass)
        high = above < below
        z = patch(filled(np.nan, high), high, self.inverse_log_sf, above, *shape)
        z = patch(z, ~high, self.inverse_log_cdf, below, *shape)
        # Past the point where even the log of the mass overflows, all of it sits at the nearer end.
        return np.clip(np.where(np.isneginf(mass), 0, z), z_lower, z_upper)

    def _log_narrow(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        """Three-point Gauss-Legendre quadrature of the density."""
        width = np.maximum(z_upper - z_lower, 0)
        middle = z_lower + width / 2
        centre = self.log_pdf(middle, *shape)
        left, right = (self.log_pdf(middle + side * _GAUSS_NODE * width, *shape) for side in (-1, 1))
        return centre + np.log(width * (8 + 5 * np.exp(left - centre) + 5 * np.exp(right - centre)) / 18)

    def _solve_log_sf(self, log_p: Any, *shape: Any) -> Floats:
        """Invert `log_sf` by bisection on asinh(z): slow, for the cells that SciPy's inverses cannot do."""
        position, step = filled(0.0, log_p, *shape), 355.0
        for _ in range(64):
            position += np.where(self.log_sf(np.sinh(position), *shape) > log_p, step, -step)
            step /= 2
        ends = [np.isneginf(log_p), log_p == 0, ~(np.asarray(log_p) < 0)]
        return np.select(ends, [np.inf, -np.inf, np.nan], np.sinh(position))


class SymmetricDistribution(ErrorDistribution):
    """An error distribution whose lower tail mirrors its upper one."""

    def log_cdf(self, z: Any, *shape: Any) -> Floats:
        return self.log_sf(np.negative(z), *shape)

    def inverse_log_cdf(self, log_p: Any, *shape: Any) -> Floats:
        return -self.inverse_log_sf(log_p, *shape)

    @quiet
    def mean_between(self, z_lower: Any, z_upper: Any, *shape: Any) -> Floats:
        # The part of the interval that mirrors itself about 0 adds nothing to the first moment.
        lower, upper = np.abs(z_lower), np.abs(z_upper)
        moment = self._log_moment(np.minimum(lower, upper), np.maximum(lower, upper), *shape)
        size = np.exp(moment - self.log_mass(z_lower, z_upper, *shape))
        return np.where(upper < lower, -size, size)

    def _log_moment(self, near: Any, far: Any, *shape: Any) -> Floats:
        """log E[e; near < e <= far], for 0 <= near <= far."""
        raise NotImplementedError


def from_smaller_tail(log_tail: Any, is_wanted: Any) -> Floats:
    """A log probability, from the log of the smaller tail and whether that is the tail wanted."""
    return np.where(is_wanted, log_tail, log1m_exp(log_tail))
