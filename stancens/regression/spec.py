"""A regression as it was declared, apart from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..censoring import LeftSide
from ..errors import ModelError
from ..estimators.quantile.family import Quantile, QuantileFamily
from ..estimators.quantile.submodel import QuantileSubmodel
from ..families import BaseFamily, Family, HazardFamily, family, family_from_dict, named
from ..families.cure import Cured
from ..formulas import split_formula, split_sides
from ..priors import Prior, PriorChoice, prior_from_dict
from ..results.model import Response
from ..submodels.hazard import HazardSubmodel
from ..submodels.submodel import Submodel

_NOT_FOR_QUANTILES = {
    "sigma": "it has no sigma, and already lets the spread change with the predictors",
    "cure": "a cured share is part of a distribution, and it assumes none",
    "truncation": "the share of values outside the window is unknown without a distribution",
    "background": "it has no hazard to add a population's to",
}


def chosen_family(formula: str, given: str | BaseFamily | None) -> Family:
    if given is None and split_formula(formula)[0].form == "survival":
        of_times = ", ".join(repr(name) for name, known in named().items() if known.positive)
        raise ModelError(
            f"A survival outcome needs family=, since the default, 'normal', allows negative times. "
            f"Choose from {of_times}."
        )
    return family("normal" if given is None else given)


@dataclass(frozen=True, eq=False)
class Spec:
    """The arguments of `Regression`, checked against each other."""

    formula: str
    family: Family
    sigma: str
    cure: str | None
    truncation: tuple[Any, Any] | None
    weights: str | None
    weight_kind: str | None
    priors: PriorChoice
    id: str | None = None
    background: str | None = None

    def __post_init__(self) -> None:
        for name, text in self._terms.items():
            if not isinstance(text, str):
                raise ModelError(f"{name}= takes terms such as '1' or 'age + sex', not {text!r}.")
        has_sigma = "sigma" in self.further_formulas
        given = {"sigma": has_sigma, "cure": self.cure is not None, "truncation": self.truncated}
        given["background"] = self.background is not None
        for name, reason in _NOT_FOR_QUANTILES.items():
            if given[name] and isinstance(self.family, QuantileFamily):
                raise ModelError(
                    f"A quantile model cannot take {name}=: {reason}. "
                    "Leave it out, or use a parametric family."
                )
        if has_sigma and not self.family.has_sigma:
            raise ModelError(f"The {self.family.name} family has no sigma. Leave out sigma=.")
        if given["background"] and not self.family.positive:
            raise ModelError(f"background= needs a family of times, such as 'cox', not {self.family.name!r}.")

    @property
    def further_formulas(self) -> dict[str, str]:
        """The terms of sigma and cure, where they are more than a constant."""
        return {name: text for name, text in self._terms.items() if text.replace("~", "").strip() != "1"}

    @property
    def truncated(self) -> bool:
        ends = self.truncation if isinstance(self.truncation, tuple | list) else [self.truncation]
        return any(end is not None for end in ends)

    def submodel(
        self, frame: pd.DataFrame, scope: Mapping[str, Any] | None, left_side: LeftSide | None = None
    ) -> Submodel:
        """The regression on these rows. `scope` is as for `Design.build`."""
        written, location = split_sides(self.formula)
        family = self.family if self.cure is None else Cured.of(self.family)
        columns = self.truncation, self.weights, self.weight_kind, self.id, self.background
        response = Response.read(frame, family, left_side or LeftSide.parse(written), *columns)
        kind = QuantileSubmodel if isinstance(family, QuantileFamily) else Submodel
        kind = HazardSubmodel if isinstance(self.family, HazardFamily) else kind
        return kind.build(response, {family.location: location, **self.further_formulas}, self.priors, scope)

    def to_dict(self, priors: Mapping[str, Prior]) -> dict[str, Any]:
        """Fit for JSON. `priors` are all those in force, so that no default is worked out again."""
        if any(np.ndim(end) for end in self.truncation or ()):
            raise ModelError(
                "truncation= holds an array, which cannot be saved. Make it a column of the data."
            )
        ends = [end if isinstance(end, str | None) else float(end) for end in self.truncation or ()]
        return {
            "formula": self.formula,
            "family": self.family.to_dict(),
            "sigma": self.sigma,
            "cure": self.cure,
            "truncation": ends or None,
            "weights": self.weights,
            "weight_kind": self.weight_kind or (self.weights and "frequency"),
            "priors": {name: prior.to_dict() for name, prior in priors.items()},
            "id": self.id,
            "background": self.background,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Spec":
        kind = stored["family"]
        return cls(
            stored["formula"],
            family(Quantile(kind["tau"], kind["log"]))
            if kind["name"] == "quantile"
            else family_from_dict(kind),
            stored["sigma"],
            stored["cure"],
            tuple(stored["truncation"]) if stored["truncation"] else None,
            stored["weights"],
            stored.get("weight_kind", stored["weights"] and "frequency"),  # format 1 had no other kind
            {name: prior_from_dict(prior) for name, prior in stored["priors"].items()},
            stored.get("id"),
            stored.get("background"),
        )

    @property
    def _terms(self) -> dict[str, str]:
        return {"sigma": self.sigma, "cure": self.cure or "1"}
