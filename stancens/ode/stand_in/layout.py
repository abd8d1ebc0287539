"""Which of a model's row values need a polynomial, and in which parameters."""

import numpy as np

from ...arrays import Integers
from ...families.location_scale import LocationScale
from ...families.parameters import IDENTITY, LOG, Parameter
from ..bounds import POSITIVE, UNBOUNDED
from ..equations.source import Source
from ..solving import plain_parameter
from ..target import Target

# With fewer, the solver is quick enough, and a second program is not worth compiling.
_FEWEST_UNITS = 4
_MOST_INPUTS = 25
_BOUNDS_OF_LINK = {IDENTITY: UNBOUNDED, LOG: POSITIVE}


class Layout:
    """A *cell* is a family parameter of an outcome. One that is simply a parameter needs no polynomial.

    Attributes:
        sources: For each such cell (outcome, family parameter), that parameter's position.
        fitted: The other cells.
        inputs: The positions of the parameters that can reach them.
        cells: For each unit, the index of the row values that need polynomials.
    """

    def __init__(self, target: Target) -> None:
        self.target, system, names = target, target.program.system, target.hierarchy.parameter_names
        self.sources, self.fitted, plain = {}, [], []
        for o, (response, outcome) in enumerate(zip(target.responses, system.outcomes, strict=True)):
            for j, parameter in enumerate(response.family.free):
                if (k := self._position(outcome[parameter.name], parameter)) is None:
                    self.fitted.append((o, j))
                else:
                    self.sources[o, j] = k
                    plain.append(outcome[parameter.name])
        needed = system.needed_by(one for one in system.sources() if not any(one is p for p in plain))
        self.inputs = [k for k, name in enumerate(names) if name in needed]
        self.cells = [self._cells(rows) for rows in target.hierarchy.study.schedule.rows_by_unit]

    @property
    def suits(self) -> bool:
        """Whether a stand-in is possible, and worth while."""
        target, h = self.target, self.target.hierarchy
        same_for_all = {k for k in h.owner if h.owner.count(k) == 1} - {*h.varying, *h.grouped}
        families = [response.family for response in target.responses]
        return (
            bool(target.program.system.initial and self.fitted and self.inputs)
            and len(h.study.units) >= _FEWEST_UNITS
            and len(self.inputs) <= _MOST_INPUTS
            and all(isinstance(family, LocationScale) for family in families)
            and all(  # Stan's sums over rows take one shape
                self.sources.get((o, j)) in same_for_all
                for o, family in enumerate(families)
                for j, parameter in enumerate(family.free)
                if parameter is family.shape
            )
        )

    def _cells(self, rows: Integers) -> tuple[Integers, Integers, Integers]:
        outcomes, parameters = np.repeat(np.reshape(self.fitted, (-1, 2)), len(rows), axis=0).T
        return outcomes, np.tile(rows, len(self.fitted)), parameters

    def _position(self, source: Source, parameter: Parameter) -> int | None:
        """Of a parameter whose unconstrained value is the cell's link."""
        k, parameters = plain_parameter(self.target.program.system, source), self.target.hierarchy.parameters
        return k if k is not None and parameters[k].bounds == _BOUNDS_OF_LINK.get(parameter.link) else None
