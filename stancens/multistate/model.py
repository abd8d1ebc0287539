"""`MultiState`: a regression for each cause or transition, fitted together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from .. import families
from ..censoring import StateSide, as_frame, describe_values, spelt_as
from ..engine.options import FitOptions
from ..errors import DataError, ModelError, no_such_parameter, suggest
from ..estimators.networks.training import networks_of
from ..formulas import callers_names, split_sides
from ..priors import PriorChoice
from ..regression.base import ProgramModel
from ..regression.spec import Spec
from ..results.model import Response
from ..submodels.identification import refuse_if_no_spread, warn_if_unidentified
from ..submodels.program import Program
from .fit import MultiStateFit

FamilyChoice = str | families.BaseFamily


class MultiState(ProgramModel):
    """Competing risks, or moves between any states. Each move has a hazard of its own.

    Time runs on from 0 across a subject's stays, so the model is a Markov one. Parameters have their move's
    name in front, as in `death:age` or `well>ill:age`.

    Args:
        formula: `"competing(time, cause, censored='censored') ~ age + sex"`, with a row for each subject;
            or `"transition(start, stop, from, to, censored='censored') ~ age"`, with a row for each stay.
            `censored` is the label of a row that ends with no move. The terms are as for `Regression`.
        data: A data frame.
        family: A family of times, or a dict with one for each move.
        terms: For some moves, a right side to use in place of the formula's.
        id: The column that says which rows are one subject's. `transition` needs it.
        moves: The names of the moves that can occur. If given, any other in the data is an error.
        truncation: For competing risks, delayed entry: `("entry", None)`.
        weights: A column that says how many subjects each one stands for.
        priors: Priors by full parameter name, or `"flat"`.

    Attributes:
        states: Their names, starting with the one that subjects begin in.
        moves: The names of the causes or transitions.

    Raises:
        DataError: The data cannot be used as given. The message names the column, the rows and the remedy.
        ModelError: The formula or an option does not make sense.
    """

    fit_class = MultiStateFit

    def __init__(
        self,
        formula: str,
        data: pd.DataFrame,
        family: FamilyChoice | Mapping[str, FamilyChoice],
        *,
        terms: Mapping[str, str] | None = None,
        id: str | None = None,
        moves: Sequence[str] | None = None,
        truncation: tuple[Any, Any] | None = None,
        weights: str | None = None,
        priors: PriorChoice = None,
    ) -> None:
        left, right = split_sides(formula)
        frame = spelt_as(as_frame(data), f"{formula} {terms} {truncation} {weights} {id}")
        side = StateSide.parse(left).with_states_of(frame)
        names, window = side.states.move_names, side.window(truncation, id)
        if moves is not None:
            _by_move(dict.fromkeys([moves] if isinstance(moves, str) else moves), names, "moves", True)
        chosen = _by_move(
            family if isinstance(family, Mapping) else dict.fromkeys(names, family), names, "family", True
        )
        sides, own_priors = (
            _by_move({} if terms is None else terms, names, "terms"),
            _split_priors(priors, names),
        )
        kind = None if weights is None else "frequency"
        specs = [
            Spec(
                f"{left} ~ {str(sides.get(name, right)).removeprefix('~')}",
                _of_times(chosen[name]),
                "1",
                None,
                window,
                weights,
                kind,
                own,
                id,
            )
            for name, own in zip(names, own_priors, strict=True)
        ]
        self._build(formula, side, specs, frame, callers_names())
        for submodel in self.submodels:
            warn_if_unidentified(submodel.family, submodel.parameters, submodel.observed, submodel.scale)

    def _build(
        self,
        formula: str,
        side: StateSide,
        specs: list[Spec],
        frame: pd.DataFrame,
        scope: Mapping[str, Any] | None,
    ) -> None:
        first, submodels = specs[0], {}
        self.formula, self.states, self.moves = formula, side.states.names, tuple(side.states.move_names)
        stays = Response.read(frame, first.family, side, first.truncation, first.weights, None, first.id)
        if stays.observed.subjects is not None:
            side.refuse_broken_paths(frame, stays.observed.subjects)
        for k, (name, spec) in enumerate(zip(self.moves, specs, strict=True)):
            if not replace(side, move=k).evaluate(frame)[stays.observed.counted].counts()["exact"]:
                raise DataError(f"No row that counts has the event {name!r}. Censor or drop those rows.")
            submodel = spec.submodel(frame, scope, replace(side, move=k))
            if networks_of(submodel):
                raise ModelError("mlp() is not available in a multi-state model. Use s(x).")
            response = replace(submodel.response, observed=replace(submodel.observed, name=name))
            submodels[f"{name}:"] = replace(submodel, response=response)
        self._program = Program(submodels)
        self._specs = [
            replace(spec, family=one.family) for spec, one in zip(specs, self.submodels, strict=True)
        ]
        stays = stays.predicted_by(name for response in self.responses for name in response.predictors)
        self.stays, self.data = replace(stays, observed=replace(stays.observed, moves=self.moves)), stays.data

    def fit(self, method: str = "nuts", **options: Any) -> MultiStateFit:
        """Draw from the posterior. The arguments are those of `Regression.fit`."""
        read = FitOptions.read(method=method, **options)
        for submodel in self.submodels:
            refuse_if_no_spread(submodel.family, submodel.parameters, submodel.observed)
        return MultiStateFit.run(self, read)

    def facts(self) -> dict[str, str]:
        """What a printed model or fit says of it."""
        facts = {"states": ", ".join(self.states)}
        facts |= {
            key: text
            for key, text in self.stays.facts().items()
            if key in ("subjects", "truncation", "weights")
        }
        for name, response in zip(self.moves, self.responses, strict=True):
            counts = response.observed.outcome.counts()
            rows = f"{counts['exact']:,} events in {counts['exact'] + counts['right']:,} rows"
            facts[name] = f"{rows}; {response.family.describe()}"
        return facts

    def __repr__(self) -> str:
        facts = (f"  {name}: {value}" for name, value in self.facts().items())
        return "\n".join([f"MultiState: {self.formula}", *facts, *self._describe_priors()])

    def to_dict(self) -> dict[str, Any]:
        for predictor in (predictor for one in self.submodels for predictor in one.parameters.predictors):
            predictor.terms.check_storable()
        pairs = zip(self._specs, self.submodels, strict=True)
        return {
            "formula": self.formula,
            "moves": [spec.to_dict(one.parameters.priors) for spec, one in pairs],
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], data: pd.DataFrame, trust: bool = False) -> "MultiState":
        """The model that `to_dict` described. It needs no trust: nothing stored is run or compiled."""
        model, frame = cls.__new__(cls), as_frame(data)
        side = StateSide.parse(split_sides(stored["formula"])[0]).with_states_of(frame)
        model._build(stored["formula"], side, [Spec.from_dict(one) for one in stored["moves"]], frame, None)
        return model


def _by_move(
    given: Mapping[Any, Any], names: list[str], argument: str, complete: bool = False
) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ModelError(f"{argument}= must be a dict by the name of each move, such as {names[0]!r}.")
    found = {">".join(part.strip() for part in str(key).split(">")): value for key, value in given.items()}
    for name in (name for name in found if name not in names):
        raise DataError(f"{argument}= names {name!r}, but no row has that event. {suggest(name, names)}")
    if complete and (absent := [name for name in names if name not in found]):
        raise DataError(f"The data have the event {describe_values(absent)}, which {argument}= leaves out.")
    return found


def _of_times(given: FamilyChoice) -> families.Family:
    family = families.family(given)
    if not (isinstance(family, families.Family) and family.positive):
        raise ModelError(
            f"Each move needs a family of times, such as 'cox' or 'weibull', not {family.name!r}."
        )
    return family


def _split_priors(priors: PriorChoice, names: list[str]) -> list[PriorChoice]:
    if not isinstance(priors, Mapping):
        return [priors] * len(names)
    for key in (key for key in priors if str(key).partition(":")[0] not in names):
        raise no_such_parameter(key, [f"{name}:{key}" for name in names])
    return [{k.partition(":")[2]: v for k, v in priors.items() if k.startswith(f"{name}:")} for name in names]
