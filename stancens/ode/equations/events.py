"""Doses as the program reads them, and which kinds it must handle. It holds no code for the others."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Floats
from .system import System

# The columns of a table of doses. Stan's `events` has the first seven.
TIME, AMOUNT, DURATION, RATE, EVERY, STEADY_STATE, RESET, STATE, REPEATS = range(9)
# The rates that stand for the model's own expression of the rate, and of the duration.
MODELLED = {"rate": -1, "duration": -2}


def needed_features(system: System, doses: Sequence[Floats]) -> frozenset[str]:
    """The marks, at the ends of lines in stan/ode_*.stan, that some units' tables of doses call for."""
    if not system.initial:
        return frozenset()
    table = np.vstack(doses)
    scaled = [position for position, name in enumerate(system.initial, 1) if name in system.bioavailability]
    steady = table[:, STEADY_STATE].any()
    periods = steady or table[:, RESET].any() or system.start is not None
    rates = system.rate or system.duration or table[np.isin(table[:, STATE], scaled), RATE].any()
    stops = system.switches or system.known_switches or system.varying
    events = len(table) or periods or rates or stops or system.lag or system.bioavailability
    needs = {"doses": events, "rates": rates, "periods": periods, "steady": steady}
    return frozenset(name for name, needed in needs.items() if needed)
