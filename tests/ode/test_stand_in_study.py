"""The default fit against NUTS on the solver itself, on ordinary and on hard posteriors."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import reference
from ode.models import hiv, oral, rows

import stancens as sc

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::stancens.ConvergenceWarning")]
DOSE = pd.DataFrame({"time": [0], "state": "gut", "amount": 4})


def on_own_data(build, design, **truth):
    return build(build(design).simulate(truth, seed=1))


def viral_load():
    return hiv.build(hiv.simulate(1))


def theophylline():
    data = reference.table("theoph.csv")
    doses = data.drop_duplicates("subject").assign(time=0, state="gut").rename(columns={"dose": "amount"})
    return oral(data, doses[["subject", "time", "state", "amount"]])


def three_rows_a_unit():
    times = np.random.default_rng(1).uniform([0.2, 1.5, 6], [1.5, 6, 24], (30, 3))
    design = pd.DataFrame({"subject": np.repeat(range(30), 3), "time": times.ravel(), "conc": np.nan})
    parameters = {"ke": sc.Random(0.1), "sigma": sc.Shared(0.4)}
    return on_own_data(lambda data: oral(data, DOSE, parameters=parameters), design, **{"sd(ka)": 0.5})


def two_modes():
    """Absorption and elimination can swap roles. Chains stay in one mode, and the other is reported."""
    design = rows([0.5, 1, 2, 4, 6, 9, 14], range(8), conc=np.nan).rename(columns={"id": "subject"})
    parameters = {"ka": sc.Random(0.8), "ke": sc.Random(0.2), "cl": sc.Random(0.1), "sigma": sc.Shared(0.3)}
    return on_own_data(lambda data: oral(data, DOSE, parameters=parameters), design)


def switch_time():
    def build(data):
        return sc.OdeModel(
            "ddt_x = t < tau ? g * x : -k * x;",
            data,
            unit="id",
            time="time",
            states={"x": sc.State("x0", positive=True)},
            parameters={
                "x0": sc.Random(2),
                "g": sc.Shared(0.8),
                "k": sc.Random(0.5),
                "tau": sc.Random(4),
                "sigma": sc.Shared(0.25),
            },
            observations=sc.Observation("y", "lognormal", mu="log(x)", sigma="sigma"),
        )

    return on_own_data(build, rows(np.arange(1.0, 10), range(12)))


def acute_infection():
    """Only the product of beta and p, and the slower of delta and c, are well identified."""

    def build(data):
        return sc.OdeModel(
            """
            real infections = beta * T * V / 1e7;
            ddt_T = -infections;
            ddt_I = infections - delta * I;
            ddt_V = p * I - c * V;
            """,
            data,
            unit="id",
            time="time",
            states={
                name: sc.State(start, positive=True) for name, start in {"T": 4e8, "I": 1, "V": 0.1}.items()
            },
            parameters={
                "beta": sc.Random(100),
                "delta": sc.Random(2),
                "p": sc.Shared(0.02),
                "c": sc.Shared(5),
                "sigma": sc.Shared(0.6),
            },
            observations=sc.Observation("limits(y, left=0.5)", "normal", mu="log10(V)", sigma="sigma"),
            priors={"c": sc.priors.LogNormal(1.6, 0.7)},
        )

    return on_own_data(build, rows(np.arange(1.0, 9), range(6)), **{"sd(beta)": 0.4, "sd(delta)": 0.3})


def two_outcomes():
    """With sites, a covariate, correlations, an unpooled parameter, heavy tails and a combined error."""

    def build(data):
        return sc.OdeModel(
            "ddt_gut = -ka * gut;\nddt_blood = ka * gut - ke * blood;",
            data,
            unit="id",
            time="time",
            states={"gut": sc.State(10), "blood": sc.State(0)},
            parameters={
                "ka": sc.Random(1.5),
                "ke": sc.Random(0.15, formula="kg", group="site"),
                "baseline": sc.Individual(20),
                "a": sc.Shared(0.3),
                "b": sc.Shared(0.1),
                "s": sc.Shared(0.1),
                "nu": sc.Shared(6),
            },
            observations=[
                sc.Observation(
                    "limits(y, left=1)", "student_t", mu="blood", sigma="hypot(a, b * blood)", nu="nu"
                ),
                sc.Observation("effect", "weibull", mu="log(baseline / (1 + blood / 5))", sigma="s"),
            ],
            correlated=True,
            priors={"nu": sc.priors.LogNormal(1.8, 0.5), "sd(ke | site)": sc.priors.HalfNormal(0.3)},
        )

    design = rows([0.5, 1, 2, 4, 8, 12, 24], range(12), effect=1.0)
    return on_own_data(build, design.assign(site=design["id"] % 4, kg=design["id"] / 6 - 1))


def summaries(draws):
    """The mean, sd, and 5% and 95% quantiles of draws by (chain, draw), and their Monte Carlo errors."""
    values = [draws.mean(), draws.std(), *np.quantile(draws, [0.05, 0.95])]
    kinds = [{"method": "mean"}, {"method": "sd"}, *({"method": "quantile", "prob": p} for p in (0.05, 0.95))]
    return np.array(values), np.array([np.ravel(az.mcse(draws, **kind))[0] for kind in kinds])


@pytest.mark.parametrize(
    "build",
    [viral_load, theophylline, three_rows_a_unit, two_modes, switch_time, two_outcomes, acute_infection],
)
def test_the_default_fit_is_nuts_on_the_solver(build):
    model = build()
    fits = [model.fit(seed=seed, progress=False, stand_in=seed == 1) for seed in (1, 2)]
    distances = []
    for name in model.population_names:
        (ours, our_error), (theirs, their_error) = (
            summaries(fit.draws()[name].to_numpy().reshape(4, -1)) for fit in fits
        )
        distances.append((ours - theirs) / np.hypot(our_error, their_error))
    largest, typical = np.abs(distances).max(), np.sqrt(np.mean(np.square(distances)))
    print(f"\n{build.__name__}: largest {largest:.1f}, root mean square {typical:.2f}")
    print(*(fit.diagnostics for fit in fits), sep="\n")
    assert largest < 4
    if build is two_modes:
        assert all("another mode" in "".join(fit.diagnostics.problems) for fit in fits)
