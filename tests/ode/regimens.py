"""Dosing records worked out the slow way, by SciPy: a steady state is a long history of doses."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

STATES = ["gut", "blood"]
DEFAULTS = {"amount": 0, "duration": 0, "rate": 0, "every": 0, "repeats": 0, "steady_state": 0, "reset": 0}


def run(slopes, y, begin, end, doses, stops=()):
    """The states at `end`, before any dose then. A dose is (time, state, amount, duration)."""
    edges = {edge for time, _, _, duration in doses for edge in (time, time + duration)} | set(stops)
    y, edges = np.array(y, dtype=float), [begin, *sorted(t for t in edges if begin < t < end), end]
    for now, stop in zip(edges, edges[1:] if end > begin else [], strict=False):
        rate, inside = np.zeros(len(y)), (now + 1e-9 * (stop - now), stop - 1e-9 * (stop - now))
        for time, state, amount, duration in doses:
            y[state] += amount * (duration == 0 and time == now)
            if time <= now < time + duration:
                rate[state] += amount / duration

        def dosed(t, x, rate=rate, inside=inside):
            return slopes(min(max(t, inside[0]), inside[1]), x) + rate

        y = solve_ivp(dosed, (now, stop), y, "LSODA", rtol=1e-10, atol=1e-12).y[:, -1]
    return y


def expected_states(slopes, initial, records, times, *, start=0, lag, F, rate, duration, stops=(), past=400):
    """By (time, state). `lag` and `F` are by state, and a steady state has had `past` time to settle."""
    y, now, doses, found = np.array(initial, dtype=float), start, [], []
    records = [DEFAULTS | record.dropna().to_dict() for _, record in records.iterrows()]
    steps = [(time, None) for time in times] + [(record["time"], record) for record in records]
    for time, r in sorted(steps, key=lambda step: step[0]):
        y, now = run(slopes, y, now, time, doses, stops), time
        if r is None:
            found.append(y)
            continue
        if r["reset"] or r["steady_state"] == 1:
            y, doses = np.array(initial, dtype=float), []
        if "state" not in r:
            continue
        s = STATES.index(r["state"])
        amount, speed = F[s] * r["amount"], rate if r["rate"] == -1 else r["rate"]
        length = duration if speed == -2 else amount / speed if speed else r["duration"]
        doses += [(time + lag[s] + i * r["every"], s, amount, length) for i in range(int(r["repeats"]) + 1)]
        if r["steady_state"]:
            earlier = [(time - past, s, speed * past, past)]
            if r["every"]:
                earlier = [
                    (time + lag[s] - ago, s, amount, length)
                    for ago in np.arange(1, past // r["every"]) * r["every"]
                ]
            begin = y if r["steady_state"] == 1 else 0 * y
            y = y - begin + run(lambda t, x, time=time: slopes(time, x), begin, time - past, time, earlier)
            doses += earlier
    return np.array(found)


def random_records(rng, steady_states):
    """A few records of any kind, some of them at one time."""
    records = []
    for time in np.sort(rng.choice([0, 6, 12, 20.5, 30], rng.integers(1, 5))):
        record = {"time": time, "state": rng.choice(STATES), "amount": rng.uniform(20, 100)}
        record |= rng.choice([{}, {"duration": rng.uniform(1, 40)}, {"rate": rng.uniform(2, 40)}])
        if record["state"] == "blood" and rng.random() < 0.4:
            record |= {"duration": 0, "rate": rng.choice([-1, -2])}
        record |= {
            "every": rng.choice([12, 17.3, 24]),
            "repeats": rng.integers(3),
            "reset": rng.random() < 0.2,
        }
        record["steady_state"] = rng.choice(steady_states)
        if record["steady_state"] and record.get("rate", -2) not in (-2, 0) and rng.random() < 0.4:
            record |= {"amount": 0, "every": 0, "repeats": 0}
        records.append({"time": time, "amount": 0, "reset": True} if rng.random() < 0.1 else record)
    return pd.DataFrame(records)
