"""A submodel with the working likelihood in place of a family's."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, cast

import numpy as np

from ...arrays import Floats, blocks
from ...censoring import Censored, Observed
from ...codegen.program import Fragment, library
from ...engine.newton import Derivatives
from ...engine.posterior import Draws, Posterior
from ...families import FAMILIES, Family
from ...families.parameters import SIGMA
from ...priors import HalfStudentT
from ...submodels.component import Component
from ...submodels.density import LogPosterior
from ...submodels.parameters import Parameters
from ...submodels.pilot import Estimate
from ...submodels.predictor import Predictor
from ...submodels.scalar import Scalar
from ...submodels.scale import OutcomeScale
from ...submodels.submodel import Submodel
from .algebra import gram
from .correction import corrected, mean_effects
from .family import QuantileFamily
from .working import FirstFit, WorkingLikelihood

_CELLS_IN_CACHE = 50_000


_DATA = """
    int<lower=1> N;
    real<lower=0, upper=1> tau;
    // An exact row is one piece. A censored row is shared among pieces that cover its set, by an
    // estimate of the outcome's distribution. Centres are on the scale of mu.
    int<lower=1> M;
    array[M] int<lower=1, upper=N> piece_row;
    vector[M] piece_centre;
    vector<lower=0>[M] piece_width;
    vector<lower=0>[M] piece_weight;
    int<lower=0, upper=1> with_outputs;  // 0 leaves the generated quantities empty"""


class QuantileSubmodel(Submodel):
    """Its data come from a first estimate in NumPy, made when they are first needed."""

    @cached_property
    def working(self) -> WorkingLikelihood:
        first = self._first_fit() if self._mu.effects else None
        return WorkingLikelihood.of(self._quantile, self.observed, *self._mu.design(slice(None)), first)

    def log_posterior(self, cores: int) -> LogPosterior:
        return _WorkingPosterior(self._mu, self.working)

    def pilot(self) -> list[Estimate]:
        """A normal model of each row's pull on the quantile has the working posterior's rough shape."""
        working, counts = self.working, np.where(self.observed.weights > 0, self.observed.weights, 1)
        values = working.mu + working.loss.derivatives(working.mu)[0] / counts / working.information
        values[np.bincount(working.loss.row, minlength=len(values)) == 0] = np.nan
        return self._under(
            FAMILIES["normal"], replace(self.observed, outcome=Censored(values, values))
        ).pilot()[:1]

    def pull(self, estimates: list[Estimate], part: Component) -> tuple[Floats, Floats]:
        working, mu = self.working, estimates[0].on_every_row()
        counted = np.bincount(working.loss.row, minlength=len(mu)) > 0
        return working.loss.derivatives(mu)[0], working.information * self.observed.weights * counted

    def finished(self, posterior: Posterior) -> Posterior:
        working, before = self.working, posterior.diagnostics
        diagnostics = replace(
            before,
            route=f"{before.route}, with a sandwich covariance",
            problems=(*working.problems, *before.problems),
            notes=(*before.notes, *working.notes),
        )
        effects = mean_effects(self._mu.effects, posterior.draws, len(self.observed))
        draws = corrected(posterior.draws, self._mu, working, _WorkingPosterior(self._mu, working, effects))
        return Posterior(draws, diagnostics)

    def stan_parameters(self, draws: Draws) -> NoReturn:
        self._quantile.log_lik()

    @property
    def _mu(self) -> Predictor:
        return self.parameters.predictors[0]

    @property
    def _quantile(self) -> QuantileFamily:
        return cast(QuantileFamily, self.family)

    @property
    def _equation(self) -> str:
        return "mu is the tau quantile of y, or of log y. A smoothed check loss stands in for the likelihood."

    def _outcome_fragments(self) -> tuple[list[Fragment], list[Fragment]]:
        loss = Fragment(
            transformed_data="""
                vector[M] piece_sharpness = inv(piece_width);
                vector[M] piece_size = piece_weight .* piece_width;""",
            model=f"""{self._mu.stan_vector()}
                // A working likelihood. stancens afterwards rescales the draws to a sandwich covariance.
                vector[M] z = (mu[piece_row] - piece_centre) .* piece_sharpness;
                target += smooth_check_sum(z, piece_size, tau);""",
        )
        return [library("quantile"), Fragment(data=_DATA)], [loss]

    def _outcome_data(self) -> dict[str, Any]:
        return {"N": len(self.observed), "with_outputs": 1, **self.working.loss.stan_data()}

    def _first_fit(self) -> FirstFit:
        observed, parametric = self.observed, self._under(self._quantile.parametric, self.observed)
        estimates = parametric.pilot()
        information = parametric.pull(estimates, self._mu)[1].sum() / observed.weights[observed.counted].sum()
        return FirstFit(np.sum(estimates[0].by_effect(), axis=0), information)

    def _under(self, family: Family, observed: Observed) -> Submodel:
        """The same terms, under a family that has a sigma."""
        scale = OutcomeScale.of(observed, family, self._mu.terms.fitted_offset)
        parameters = Parameters((self._mu, Scalar(SIGMA, HalfStudentT(3, 2.5 * scale.spread))), {})
        return Submodel(replace(self.response, observed=observed, family=family), scale, parameters)


class _WorkingPosterior(LogPosterior):
    """The twin of the Stan program of a model with no effects, or with what they add to mu held fixed."""

    def __init__(self, mu: Predictor, working: WorkingLikelihood, effects: Floats | float = 0.0) -> None:
        self._mu, self._loss = mu, working.loss
        self._design, base = mu.design(slice(None))
        self._base = base + effects
        covariance = np.linalg.pinv(working.curvature, hermitian=True)
        self._averaged = self._loss.blurred(np.sqrt((self._design @ covariance * self._design).sum(axis=1)))

    def __call__(self, coordinates: Floats) -> Floats:
        total = self._mu.log_prior(coordinates, True)
        for some in blocks(len(coordinates), len(self._loss.row), _CELLS_IN_CACHE):
            total[some] += self._loss.log_lik(self._base + coordinates[some] @ self._design.T)
        return total

    def derivatives(self, point: Floats, jacobian: bool = True) -> Derivatives:
        """The Hessian is averaged over the posterior's width: at one point it depends on a few rows."""
        mu = self._base + self._design @ point
        slopes, bends = self._loss.derivatives(mu)[0], self._averaged.derivatives(mu)[1]
        gradient, hessian = self._mu.prior_derivatives(point, jacobian)
        return self(point[None])[0], gradient + slopes @ self._design, hessian + gram(self._design, bends)
