"""`Regression`: Tobit, accelerated failure time and related models, from a formula."""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import families
from ..arrays import Floats
from ..censoring import Censoring, as_frame, read_observed
from ..engine.options import FitOptions
from ..engine.posterior import Diagnostics, Draws, Posterior
from ..engine.runner import open_runner
from ..errors import DataError, ModelError
from ..families.cure import Cured
from ..families.quantile import QuantileFamily
from ..fit import Fit
from ..formulas import callers_names, split_formula
from ..memory import require_memory
from ..parallel import single_threaded_blas
from ..priors import Prior, PriorChoice, prior_from_dict
from ..results.model import Response, RowParameters
from .effects import GroupEffect
from .fitting import training
from .fitting.hierarchical import HierarchicalInference
from .fitting.plain import PlainInference
from .identification import warn_if_unidentified
from .parameters import Parameters
from .program import Program
from .quantile.program import QuantileProgram, refuse_unsupported
from .scale import OutcomeScale
from .simulation import one_draw, prior_draws
from .terms import Terms


class Regression:
    """A regression whose outcome is only partly seen. Nothing is compiled until `fit`.

    Args:
        formula: How the outcome was recorded, `~`, and the terms of its location mu. For example
            `"survival(time, status) ~ age + sex"` or `"limits(y, left=0) ~ x + offset(z)"`. Terms are
            formulaic's, and `(1 + x | g)`, `s(x)`, `horseshoe(...)` and `mlp(...)`.
        data: A data frame.
        family: `"normal"` (Tobit), `"logistic"`, `"student_t"`, `"lognormal"`, `"weibull"`, `"loglogistic"`,
            `"exponential"`, `"gamma"`, `"gengamma"`, or an object: `StudentT(nu=4)`, `Quantile(0.5)`.
        sigma: The terms of log sigma.
        cure: For a family of times: `"1"` for a share that never has the event, or the terms of its logit.
        truncation: The window outside which a row would not be in the data: two columns, numbers or None.
            Delayed entry is `("entry", None)`.
        weights: A column of frequency weights: a row of weight 3 counts as three identical rows.
        priors: Priors by parameter name, in your units, or `"flat"`. Others get weak defaults, which
            printing the model shows.

    Raises:
        DataError: The data cannot be used as given. The message names the column, the rows and the remedy.
        ModelError: The formula or an option does not make sense.
    """

    fit_class = Fit

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        family: str | families.Family = "normal",
        *,
        sigma: str = "1",
        cure: str | None = None,
        truncation: tuple[Any, Any] | None = None,
        weights: str | None = None,
        priors: PriorChoice = None,
    ) -> None:
        self._build(formula, data, family, sigma, cure, truncation, weights, priors, callers_names())
        warn_if_unidentified(self.family, self._parameters, self._observed, self._scale)

    @single_threaded_blas()
    def _build(
        self,
        formula: str,
        data: pd.DataFrame,
        family: str | families.Family,
        sigma: str,
        cure: str | None,
        truncation: tuple[Any, Any] | None,
        weights: str | None,
        priors: PriorChoice,
        scope: Mapping[str, Any] | None,
    ) -> None:
        self.formula, self.sigma, self.cure = formula, sigma, cure
        left_side, location = split_formula(formula)
        family, frame = families.family(family), as_frame(data)
        observed = read_observed(
            left_side, frame, positive=family.positive, truncation=truncation, weights=weights
        )
        truncated = any(end is not None for end in truncation or ())
        program: type[Program] = Program
        parametric = family
        if isinstance(family, QuantileFamily):
            refuse_unsupported(str(sigma).strip("~ ") != "1", cure is not None, truncated)
            program, parametric = QuantileProgram, family.stand_in
        self.family = family if cure is None else Cured.of(family)
        self._observed = observed
        self.responses = (Response(observed, self.family, left_side, truncation, weights),)

        outcome_columns = [
            *left_side.columns,
            *(name for name in (*(truncation or ()), weights) if isinstance(name, str)),
        ]
        others = [name for name in frame.columns if name not in outcome_columns]
        texts = {"mu": location, **self._further_formulas}
        terms = {name: Terms.build(text, frame, others, scope) for name, text in texts.items()}
        self._designs = [design for part in terms.values() for design in part.designs]
        self.predictor_columns = tuple(
            dict.fromkeys(name for part in terms.values() for name in part.columns)
        )
        used = {*outcome_columns, *self.predictor_columns}
        self.data = frame[[name for name in frame.columns if name in used]].copy()

        self._scale = OutcomeScale.of(observed, parametric, terms["mu"].fitted_offset)
        self._parameters = Parameters.build(self.family, terms, self._scale, priors)
        self._program = program(self.family, self._parameters, truncated)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names by which parameters are reported and given priors."""
        return (*self._parameters.names, *self._parameters.pooled_names)

    @property
    def population_names(self) -> tuple[str, ...]:
        """Those that do not belong to one group."""
        groups = (effect for effect in self._parameters.effects if isinstance(effect, GroupEffect))
        grouped = {name for effect in groups for name in effect.coefficient_names}
        return tuple(name for name in self.parameter_names if name not in grouped)

    @property
    def _further_formulas(self) -> dict[str, str]:
        """The terms of sigma and cure, where they are more than a constant."""
        formulas = {}
        for name, text in (("sigma", self.sigma), ("cure", self.cure or "1")):
            if not isinstance(text, str):
                raise ModelError(f"{name}= takes terms such as '1' or 'age + sex', not {text!r}.")
            if text.replace("~", "").strip() != "1":
                formulas[name] = text
        if "sigma" in formulas and not self.family.has_sigma:
            raise ModelError(f"The {self.family.name} family has no sigma. Leave out sigma=.")
        return formulas

    @property
    def priors(self) -> dict[str, Prior]:
        """Every prior in force, defaults too, in a form that `priors=` takes."""
        return self._parameters.priors

    @property
    def stan_code(self) -> str:
        """The Stan program. It runs alone in CmdStan, with `stan_data`."""
        return self._program.code

    @property
    def stan_data(self) -> dict[str, Any]:
        """The program's data."""
        return self._program.data(self._observed)

    def fit(self, method: str = "nuts", **options: Any) -> Fit:
        """Draw from the posterior.

        Args:
            method: `"nuts"`; `"laplace"` or `"pathfinder"`, which give way to NUTS if they fail a check;
                or `"map"`, the mode, which with `priors="flat"` is the maximum-likelihood estimate.
            **options: `seed`, `chains`, `draws`, `progress` and the other `FitOptions`.
        """
        read, model = FitOptions.read(method=method, **options), self
        if training.networks(self._program):  # the fit's own copy of the model keeps their weights
            model = self._with_program(training.train(self._program, self._observed, self._scale, read))
        return Fit.run(model, read)

    def _with_program(self, program: Program) -> "Regression":
        model = copy(self)
        model._program, model._parameters = program, program.parameters
        return model

    def sample_prior(
        self, draws: int = 1000, *, chains: int = 4, seed: int | None = None, progress: bool = True
    ) -> Fit:
        """Independent draws from the prior, for looking at what it predicts. Nothing is compiled."""
        options = FitOptions.read(draws=draws, chains=chains, seed=seed, progress=progress)
        prior = prior_draws(self._parameters, (chains, draws), np.random.default_rng(options.seed))
        return Fit(self, Posterior(prior, Diagnostics("prior", "Draws from the prior")), options)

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
        rng, window = np.random.default_rng(seed), self._observed.window
        point = one_draw(self._parameters, dict(parameters), rng)
        truth = self.family.sample(
            rng, window.lower, window.upper, **self.row_parameters(point)(slice(None))
        )[0]
        return self.responses[0].left_side.record(self.data, truth, censoring, rng).assign(truth=truth)

    def __repr__(self) -> str:
        response = self.responses[0]
        facts = {
            "family": re.sub(r"^Family\('(.*)'(.*)\)$", r"\1\2", repr(self.family)),
            "log sigma": self._further_formulas.get("sigma"),
            "cure": self.cure,
            "truncation": response.truncation,
            "weights": response.weights,
            "rows": self._observed.outcome.describe(),
        }
        width = max(map(len, self.priors))
        lines = [f"  {name}: {value}" for name, value in facts.items() if value is not None]
        priors = [f"    {name:<{width}} ~ {prior!r}" for name, prior in self.priors.items()]
        return "\n".join([f"Regression: {self.formula}", *lines, "  priors:", *priors])

    # The rest is the Model protocol.

    def row_parameters(
        self, draws: Draws, data: pd.DataFrame | None = None, response: int = 0, groups: str = "known"
    ) -> RowParameters:
        suppliers = {
            part.parameter: part.row_values(draws, data, groups) for part in self._parameters.components
        }
        return lambda rows: {name: values(rows) for name, values in suppliers.items()}

    def stan_log_lik(self, draws: Draws) -> Floats:
        require_memory(40 * draws.size * len(self.data), "Stan's log_lik", "Leave out source='stan'.")
        parameters = self._program.stan_parameters(draws)
        with open_runner(self.stan_code, self.stan_data, FitOptions(progress=False)) as runner:
            return runner.generate(parameters).variables["log_lik"]

    @single_threaded_blas()
    def infer(self, options: FitOptions, held_out: Floats | None = None) -> Posterior:
        observed, scale = self._observed, self._scale
        if held_out is not None:
            observed = replace(observed, weights=np.maximum(observed.weights - held_out, 0))
        program, networks = self._program, training.networks(self._program)
        retrain = any(held_out is not None or network.trained is None for network in networks)
        if retrain:
            program = training.train(program, observed, scale, options)
        inference = HierarchicalInference if self._parameters.effects else PlainInference
        posterior = program.finished(inference(program, observed, scale, options).run(), observed)
        if retrain:
            posterior = training.carrying(posterior, program)
        return training.noted(posterior) if networks else posterior

    def to_dict(self) -> dict[str, Any]:
        response = self.responses[0]
        for design in self._designs:
            design.check_storable()
        if any(np.ndim(end) for end in response.truncation or ()):
            raise ModelError(
                "truncation= holds an array, which cannot be saved. Make it a column of the data."
            )
        return {
            "formula": self.formula,
            "family": self.family.to_dict(),
            "sigma": self.sigma,
            "cure": self.cure,
            "truncation": response.truncation
            and [end if end is None or isinstance(end, str) else float(end) for end in response.truncation],
            "weights": response.weights,
            "priors": {name: prior.to_dict() for name, prior in self.priors.items()},
            "networks": training.stored(self._program),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], data: pd.DataFrame, trust: bool = False) -> "Regression":
        """The model that `to_dict` described. It needs no trust: nothing stored is run or compiled."""
        model = cls.__new__(cls)
        family = families.family_from_dict(stored["family"])
        priors = {name: prior_from_dict(prior) for name, prior in stored["priors"].items()}
        truncation = tuple(stored["truncation"]) if stored["truncation"] else None
        model._build(
            stored["formula"],
            data,
            family,
            stored["sigma"],
            stored["cure"],
            truncation,
            stored["weights"],
            priors,
            None,
        )
        return model._with_program(training.restored(model._program, stored.get("networks", {})))
