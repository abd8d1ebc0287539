"""From a regression's declaration and its rows to all that fitting needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..families.quantile import QuantileFamily
from ..formulas import split_formula
from ..parallel import single_threaded_blas
from ..results.model import Response
from .parameters import Parameters
from .program import Program
from .quantile.program import QuantileProgram
from .scale import OutcomeScale
from .spec import Spec
from .terms import Terms


@dataclass(frozen=True, eq=False)
class Assembly:
    """A regression on given rows. `data` is a copy of the columns that it uses."""

    spec: Spec
    data: pd.DataFrame
    predictor_columns: tuple[str, ...]
    response: Response
    scale: OutcomeScale
    program: Program

    @classmethod
    @single_threaded_blas
    def of(cls, spec: Spec, frame: pd.DataFrame, scope: Mapping[str, Any] | None) -> "Assembly":
        """`scope` is as for `Design.build`."""
        (left_side, location), family = split_formula(spec.formula), spec.outcome_family
        response = Response.read(frame, family, left_side, spec.truncation, spec.weights, spec.weight_kind)

        of_outcome = set(response.columns)
        others = [name for name in frame.columns if name not in of_outcome]
        texts = {"mu": location, **spec.further_formulas}
        terms = {name: Terms.build(text, frame, others, scope) for name, text in texts.items()}
        predictors = tuple(dict.fromkeys(name for part in terms.values() for name in part.columns))
        used = {*of_outcome, *predictors}
        data = frame[[name for name in frame.columns if name in used]].copy()

        kind: type[Program] = Program
        parametric = spec.family
        if isinstance(family, QuantileFamily):
            kind, parametric = QuantileProgram, family.stand_in
        scale = OutcomeScale.of(
            response.observed, parametric, terms["mu"].fitted_offset, data[list(predictors)]
        )
        parameters = Parameters.build(family, terms, scale, spec.priors)
        for effect in parameters.effects:
            response.observed.require_unsampled(
                f"The estimate of {effect.scale_names[0]!r}",
                "Use ordinary terms: C(g) for groups, and cr(x, df=4, constraints='center') for a curve.",
            )
        return cls(spec, data, predictors, response, scale, kind(family, parameters, spec.truncated))
