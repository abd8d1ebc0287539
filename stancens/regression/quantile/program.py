"""A regression's program, with the working likelihood in place of a family's."""

from dataclasses import dataclass, field, replace
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from ...arrays import Floats, blocks
from ...censoring import Censored, Observed
from ...codegen import quantile as codegen
from ...codegen.program import Fragment
from ...engine.newton import Derivatives
from ...engine.posterior import Draws, Posterior
from ...families import FAMILIES, Family
from ...families.quantile import QuantileFamily
from ...priors import HalfStudentT
from ..component import Component
from ..density import LogPosterior
from ..links import LOG
from ..parameters import Parameters
from ..pilot import Estimate
from ..predictor import Predictor
from ..program import Program
from ..scalar import Scalar
from ..scale import OutcomeScale
from ..starts import least_squares
from .algebra import gram
from .correction import corrected
from .effects import mean_effects
from .working import FirstFit, Working

_CELLS_IN_CACHE = 50_000


@dataclass(frozen=True, eq=False)
class QuantileProgram(Program):
    """Its data come from a first estimate in NumPy, made when they are first needed."""

    family: QuantileFamily
    _made: WeakKeyDictionary[Observed, Working] = field(default_factory=WeakKeyDictionary, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.family, self.parameters, self.truncated)

    def working(self, observed: Observed) -> Working:
        if observed not in self._made:
            design, offset = self._mu.design(slice(None))
            first = self._first_fit(observed) if self._mu.effects else None
            self._made[observed] = Working.of(self.family, observed, design, offset, first)
        return self._made[observed]

    def log_posterior(self, observed: Observed, cores: int) -> LogPosterior:
        return _WorkingPosterior(self._mu, self.working(observed))

    def pilot(self, observed: Observed, start: Floats) -> list[Estimate]:
        """A normal model of each row's pull on the quantile has the working posterior's rough shape."""
        working, counts = self.working(observed), np.where(observed.weights > 0, observed.weights, 1)
        values = working.mu + working.loss.derivatives(working.mu)[0] / counts / working.information
        values[np.bincount(working.loss.row, minlength=len(values)) == 0] = np.nan
        return self._pilot_under(FAMILIES["normal"], replace(observed, outcome=Censored(values, values)))[1][
            :1
        ]

    def pull(self, observed: Observed, estimates: list[Estimate], part: Component) -> tuple[Floats, Floats]:
        working, mu = self.working(observed), estimates[0].on_every_row()
        counted = np.bincount(working.loss.row, minlength=len(mu)) > 0
        return working.loss.derivatives(mu)[0], working.information * observed.weights * counted

    def finished(self, posterior: Posterior, observed: Observed) -> Posterior:
        working, before = self.working(observed), posterior.diagnostics
        diagnostics = replace(
            before,
            route=f"{before.route}, with a sandwich covariance",
            problems=(*working.problems, *before.problems),
            notes=(*before.notes, *working.notes),
        )
        effects = mean_effects(self._mu.effects, posterior.draws, len(observed))
        draws = corrected(posterior.draws, self._mu, working, _WorkingPosterior(self._mu, working, effects))
        return Posterior(draws, diagnostics)

    def stan_parameters(self, draws: Draws) -> NoReturn:
        self.family.log_lik()

    @property
    def _mu(self) -> Predictor:
        return self.parameters.predictors[0]

    def _outcome_fragments(self, vectors: str) -> tuple[list[Fragment], list[Fragment]]:
        return codegen.declarations(), codegen.statements(vectors)

    def _outcome_data(self, observed: Observed) -> dict[str, Any]:
        return {"N": len(observed), "with_log_lik": 1, **self.working(observed).loss.stan_data()}

    def _first_fit(self, observed: Observed) -> FirstFit:
        program, estimates = self._pilot_under(self.family.stand_in, observed)
        information = program.pull(observed, estimates, self._mu)[1].sum()
        return FirstFit(
            np.sum(estimates[0].by_effect(), axis=0), information / observed.weights[observed.counted].sum()
        )

    def _pilot_under(self, family: Family, observed: Observed) -> tuple[Program, list[Estimate]]:
        """The pilot fit of the same terms, under a family that has a sigma."""
        scale = OutcomeScale.of(observed, family, self._mu.terms.fitted_offset)
        sigma = Scalar("sigma", LOG, HalfStudentT(3, 2.5 * scale.spread))
        program = Program(family, Parameters((self._mu, sigma), {}), truncated=False)
        return program, program.pilot(observed, least_squares(program, scale))


class _WorkingPosterior(LogPosterior):
    """The twin of the Stan program of a model with no effects, or with what they add to mu held fixed."""

    def __init__(self, mu: Predictor, working: Working, effects: Floats | float = 0.0) -> None:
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
