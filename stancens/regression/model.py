"""`Regression`: Tobit, accelerated failure time and related models, from a formula."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import families
from ..arrays import Floats
from ..censoring import Censoring, as_frame, spelt_as
from ..engine.options import FitOptions
from ..engine.posterior import Posterior
from ..errors import DataError
from ..estimators.networks import training
from ..formulas import callers_names
from ..priors import PriorChoice
from ..submodels.identification import refuse_if_no_spread, warn_if_unidentified
from ..submodels.program import Program
from ..submodels.simulation import one_draw
from ..submodels.submodel import Submodel
from .base import ProgramModel
from .fit import RegressionFit
from .spec import Spec, chosen_family


class Regression(ProgramModel):
    """A regression whose outcome is only partly seen. Nothing is compiled until `fit`.

    Args:
        formula: How the outcome was recorded, `~`, and the terms of its location mu. For example
            `"survival(time, status) ~ age + sex"` or `"limits(y, left=0) ~ x + offset(z)"`. Terms are
            formulaic's, and `(1 + x | g)`, `s(x)`, `horseshoe(...)` and `mlp(...)`. A hazard family
            also takes `strata(g)` and `tve(x)`.
        data: A data frame.
        family: `"normal"` (Tobit), `"logistic"`, `"student_t"`, `"lognormal"`, `"weibull"`, `"loglogistic"`,
            `"exponential"`, `"gamma"`, `"gengamma"`, or an object: `StudentT(nu=4)`, `Quantile(0.5)`.
            The hazard families are `"cox"`, `"weibull_ph"`, `"gompertz"`, `Cox(df)`, `RoystonParmar(df)` and
            `Piecewise(breaks)`. The default is `"normal"`, but a `survival` outcome has no default.
        sigma: The terms of log sigma.
        cure: For a family of times: `"1"` for a share that never has the event, or the terms of its logit.
        truncation: The window outside which a row would not be in the data: two columns, numbers or None.
            Delayed entry is `("entry", None)`.
        weights: A column of weights.
        weight_kind: `"frequency"`, if a row of weight 3 is three identical rows; or `"sampling"`, for survey
            and propensity weights, whose scale does not matter. Whole numbers are frequencies by default.
        id: A column that says which start-stop rows are one subject's. Their starts go in `truncation`.
        background: For relative survival, a column of the population's hazard at each row's time.
        priors: Priors by parameter name, in your units, or `"flat"`. Others get weak defaults, which
            printing the model shows.

    Raises:
        DataError: The data cannot be used as given. The message names the column, the rows and the remedy.
        ModelError: The formula or an option does not make sense.
    """

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        family: str | families.BaseFamily | None = None,
        *,
        sigma: str = "1",
        cure: str | None = None,
        truncation: tuple[Any, Any] | None = None,
        weights: str | None = None,
        weight_kind: str | None = None,
        id: str | None = None,
        background: str | None = None,
        priors: PriorChoice = None,
    ) -> None:
        chosen = chosen_family(formula, family)
        spec = Spec(formula, chosen, sigma, cure, truncation, weights, weight_kind, priors, id, background)
        frame = spelt_as(as_frame(data), f"{formula} {sigma} {cure} {truncation} {weights} {id} {background}")
        self._adopt(spec, spec.submodel(frame, callers_names()))
        warn_if_unidentified(self.family, self._parameters, self._submodel.observed, self._submodel.scale)

    def _adopt(self, spec: Spec, submodel: Submodel) -> None:
        self._spec = replace(spec, family=submodel.family.inner)  # with any knots that the data placed
        self._submodel, self._program = submodel, Program({"": submodel})
        self.formula, self.sigma, self.cure = spec.formula, spec.sigma, spec.cure
        self.data, self.predictor_columns = submodel.response.data, submodel.response.predictors
        self.family, self._parameters = submodel.family, submodel.parameters

    def fit(self, method: str = "nuts", **options: Any) -> RegressionFit:
        """Draw from the posterior.

        Args:
            method: `"nuts"`; `"laplace"` or `"pathfinder"`, which give way to NUTS if they fail a check;
                or `"map"`, the mode, which with `priors="flat"` is the maximum-likelihood estimate.
            **options: `seed`, `chains`, `draws`, `progress` and the other `FitOptions`.
        """
        read, model = FitOptions.read(method=method, **options), self
        refuse_if_no_spread(self.family, self._parameters, self._submodel.observed)
        if self.has_networks:
            model = copy(self)  # the fit's own copy keeps the networks' weights
            model._adopt(self._spec, training.train(self._submodel, read))
        return RegressionFit.run(model, read)

    def simulate(
        self, parameters: Mapping[str, float], *, censoring: Censoring = None, seed: int | None = None
    ) -> pd.DataFrame:
        """The model's columns with a new outcome on each row, and its value before censoring as `truth`.

        Args:
            parameters: A value for each of `parameter_names`. Groups' effects that are left out are drawn.
            censoring: `{"left": ..., "right": ...}` with numbers, columns or arrays, or a function
                `(truth, rng) -> Censored`. It can be left out when every row's limits are known.
            seed: For the random numbers.
        """
        if "truth" in self.data:
            raise DataError(
                "The model uses a column called 'truth', which simulate would overwrite. Rename it."
            )
        self._submodel.observed.require_simulable("Use predict(path=True) or predict(life_table=) to sample.")
        rng, window = np.random.default_rng(seed), self._submodel.observed.window
        point = one_draw(self._parameters, dict(parameters), rng)
        values = self.row_parameters(point)(slice(None))
        truth = self.family.sample(rng, window.lower, window.upper, **values)[0]
        return self.responses[0].left_side.record(self.data, truth, censoring, rng).assign(truth=truth)

    def __repr__(self) -> str:
        further = self._spec.further_formulas
        facts = {**self.responses[0].facts(), "log sigma": further.get("sigma"), "cure": self.cure}
        return "\n".join(
            [
                f"Regression: {self.formula}",
                *(f"  {name}: {value}" for name, value in facts.items() if value is not None),
                *self._describe_priors(),
            ]
        )

    # The rest is the Model protocol.

    @property
    def has_networks(self) -> bool:
        return bool(training.networks_of(self._submodel))

    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        if not self.has_networks:
            return super().infer(options, held_out)
        submodel = self._submodel if held_out is None else self._submodel.without(held_out)
        return training.infer(submodel, options, retrain=held_out is not None)

    def to_dict(self) -> dict[str, Any]:
        for predictor in self._parameters.predictors:
            predictor.terms.check_storable()
        return self._spec.to_dict(self.priors) | {"networks": training.stored(self._submodel)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], data: pd.DataFrame, trust: bool = False) -> "Regression":
        """The model that `to_dict` described. It needs no trust: nothing stored is run or compiled."""
        model, spec = cls.__new__(cls), Spec.from_dict(stored)
        model._adopt(spec, training.restored(spec.submodel(as_frame(data), None), stored.get("networks", {})))
        return model
