"""The Stan functions in value and gradient, and their NumPy twins. One program serves every family."""

from dataclasses import dataclass
from functools import cache, partial

import mpmath as mp
import numpy as np
import pytest
import reference

from stancens.censoring import Censored
from stancens.codegen.program import Fragment, assemble
from stancens.codegen.rows import call, encode
from stancens.engine.options import FitOptions
from stancens.engine.runner import open_runner
from stancens.families import FAMILIES

ERRORS = {family.error.name: family for family in FAMILIES.values()}
CODES = {"pdf": 0, "cdf": -1, "sf": 1, "interval": 3}
SHAPES = {
    "student_t": [0.3, 1.0, 4.0, 17.5, 150.0],
    "log_gamma": [0.02, 1.0, 2.5, 11.9, 40.0, 3000.0],
    "gen_gamma": [-2.0, -0.3, -0.04, 0.0, 1e-9, 0.28, 0.5, 1.0],
}
ERROR_CASES = [(name, shape) for name in ERRORS for shape in SHAPES.get(name, [None])]
TASKS = [*FAMILIES, *((name, kind) for name in ERRORS for kind in CODES)]


def program():
    """Each job has parameters of its own, and the gradient in `probe` is its value."""
    calls = []
    for family in FAMILIES.values():
        values = ", ".join(["mu", *["sigma"] * family.has_sigma, *["s"] * bool(family.shape)])
        calls.append(f"{family.name}_log_lik(code[j], y[j], y_upper[j], {values})")
    for name, kind in TASKS[len(FAMILIES) :]:
        ends, shape = "z, z_upper" if kind == "interval" else "z", ", s" * (name in SHAPES)
        calls.append(call(f"{name}_sum_log_{kind}", f"{ends}, weight[first[j]:last[j]]{shape}"))
    branches = [f"if (task[j] == {i}) {{\nvalue = {text};\n}}" for i, text in enumerate(calls)]
    harness = Fragment(
        data="""int N; int J; array[J] int task; array[J] int code; array[J] int first; array[J] int last;
            vector[J] y; vector[J] y_upper; vector[N] weight;""",
        parameters="vector[N] u; vector[N] v; array[J] real shape; array[J] real probe;",
        model=f"""for (j in 1:J) {{
            vector[last[j] - first[j] + 1] z = u[first[j]:last[j]];
            vector[last[j] - first[j] + 1] z_upper = v[first[j]:last[j]];
            real mu = sum(z);
            real sigma = sum(z_upper);
            real s = shape[j];
            real value;
            {" else ".join(branches)}
            target += probe[j] * value;
            }}""",
    )
    # Each family's parts keep their order, and callers come first, so that stanc inlines what it would alone.
    parts = [
        FAMILIES[name].stan_functions() for name in sorted(FAMILIES, key=lambda name: name != "gengamma")
    ]
    return assemble(
        ["Tests"], [*(one[0] for one in parts), *(part for one in parts for part in one), harness]
    )


@dataclass
class Job:
    """A family's `log_lik` with (u, v) = (mu, sigma), or an error's sum with (u, v) = (z, z_upper)."""

    task: object
    u: object
    v: object
    shape: float | None
    weight: object = (1.0,)
    code: int = 0
    y: float = 1.0
    y_upper: float = 1.0


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.long)], ids=["O0", "O1"])
def run(request):
    """Inlining every family into one program takes minutes to compile, so that variant is a long test."""
    return partial(evaluate, optimize=request.param)


def evaluate(jobs, optimize):
    """For each job: its value, and its gradients in u, v and the shape."""
    last = np.cumsum([len(job.weight) for job in jobs])
    data = {key: [getattr(job, key) for job in jobs] for key in ("code", "y", "y_upper")}
    data |= {"N": last[-1], "J": len(jobs), "task": [TASKS.index(job.task) for job in jobs]}
    data |= {"first": np.r_[0, last[:-1]] + 1, "last": last, "weight": np.hstack([j.weight for j in jobs])}
    point = [*(j.u for j in jobs), *(j.v for j in jobs), [j.shape or 0 for j in jobs], np.ones(len(jobs))]
    with open_runner(program(), data, FitOptions(progress=False), optimize) as runner:
        gradient = runner.log_density(np.hstack(point)[None])[1][0]
    u, v, shape, value = np.split(gradient, np.cumsum([last[-1], last[-1], len(jobs)]))
    return list(zip(value, np.split(u, last[:-1]), np.split(v, last[:-1]), shape, strict=True))


def row_job(family, sets, params):
    row = {key: values[0].item() for key, values in encode(sets, family.positive).items()}
    shape = [(params | family.fixed)[family.shape.name] if family.shape else None]
    return Job(family.name, params["mu"], params.get("sigma", 1.0), *shape, **row)


def error_job(name, kind, z, z_upper, shape):
    """A row whose residual is z, or (z, z_upper]: the limit is at 0 on the linear scale, and mu is -z."""
    family = ERRORS[name]
    y, y_upper = np.exp([0, z_upper - z]) if family.positive else (0.0, z_upper - z)
    return Job(family.name, -z, 1.0, shape, code=CODES[kind], y=y, y_upper=y_upper)


def spread(name, shape, points):
    """Points given in the manner of standard deviations, as values of z."""
    points = np.asarray(points, float)
    return np.log(shape) + points / np.sqrt(max(shape, 0.3)) if name == "log_gamma" else points


def exact_log_pdf(name, z, s):
    if name == "gen_gamma" and s != 0:
        return exact_log_pdf("log_gamma", s * z - mp.log(s * s), 1 / s**2) + mp.log(abs(s))
    return {
        "logistic": lambda: z - 2 * mp.log1p(mp.exp(z)),
        "gumbel": lambda: z - mp.exp(z),
        "log_gamma": lambda: s * z - mp.exp(z) - mp.loggamma(s),
        "student_t": lambda: -(s + 1) / 2 * mp.log1p(z * z / s) - mp.log(mp.beta(s / 2, 0.5) * mp.sqrt(s)),
    }.get(name, lambda: mp.log(mp.npdf(z)))()


@cache
def exact_tails(name, z, s):
    """P(e <= z) and P(e > z). The smaller is computed directly."""
    if name == "gen_gamma" and abs(s) > 0.01:
        return exact_tails("log_gamma", s * z - mp.log(s * s), 1 / s**2)[:: 1 if s > 0 else -1]
    upper = z > (mp.log(s) if name == "log_gamma" else 0)
    if name == "gen_gamma":
        # The Edgeworth series, whose next term is of order (q z^3)^3.
        cubic = s * (z * z + 2) / 6 - s * s * (z**5 + 2 * z**3 + 6 * z) / 72
        return mp.ncdf(z) + mp.npdf(z) * cubic, mp.ncdf(-z) - mp.npdf(z) * cubic
    tail = {
        "normal": lambda: mp.ncdf(-abs(z)),
        "logistic": lambda: 1 / (1 + mp.exp(abs(z))),
        "gumbel": lambda: mp.exp(-mp.exp(z)) if upper else -mp.expm1(-mp.exp(z)),
        "student_t": lambda: mp.betainc(s / 2, 0.5, 0, s / (s + z * z), regularized=True) / 2,
        "log_gamma": lambda: exact_gamma_tail(s, mp.exp(z), upper),
    }[name]()
    return (1 - tail, tail) if upper else (tail, 1 - tail)


def exact_gamma_tail(a, x, upper):
    front = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x > a + 10 * mp.sqrt(a) + 200:
        term, total, k = mp.mpf(1), 1, 1
        while abs(term) > 1e-60:
            term *= (a - k) / x
            total, k = total + term, k + 1
        return front / x * total
    lower = front / a * mp.hyp1f1(1, a + 1, x, maxterms=10**5)
    return 1 - lower if upper else lower


def exact(name, kind, z, z_upper, s):
    if kind == "pdf":
        return exact_log_pdf(name, z, s)
    below, above = exact_tails(name, z, s)
    if kind != "interval":
        return mp.log(below if kind == "cdf" else above)
    below_upper, above_upper = exact_tails(name, z_upper, s)
    return mp.log(below_upper - below if below < 0.5 else above - above_upper)


def test_reference_rows(run):
    rows = reference.answers("log_lik.json")
    jobs = []
    for row in rows:
        window = Censored([row["trunc_lower"]], [row["trunc_upper"]])
        outcome = Censored([row["lower"]], [row["upper"]]).within(window.lower, window.upper)
        jobs += [row_job(FAMILIES[row["family"]], sets, row["params"]) for sets in (outcome, window)]
    results = run(jobs)
    for row, outcome, window in zip(rows, results[::2], results[1::2], strict=True):
        assert outcome[0] - window[0] == pytest.approx(row["log_lik"], rel=1e-6, abs=1e-6), row
        assert np.isfinite(np.hstack([*outcome, *window])).all(), row


@pytest.mark.parametrize(("name", "shape"), ERROR_CASES)
def test_values_and_gradients_equal_mpmath(run, name, shape):
    points = [-300, -40, -9, -3.3, -1, 0, 0.4, 2, 3.1, 5.1, 9, 34, 40, 300]
    if shape == 1e-9:
        points = points[1:-1]  # where the Edgeworth series holds
    cases = [(kind, z, z + 1) for z in spread(name, shape, points) for kind in ("pdf", "cdf", "sf")]
    for width in (2.0**-20, 0.004, 0.7):
        cases += [("interval", z, z + width) for z in spread(name, shape, [-40, -1, -0.1, 2, 9, 40])]
    results = run([error_job(name, *case, shape) for case in cases])
    error, given = ERRORS[name].error, [shape] * (shape is not None)
    with mp.workdps(300):
        step, s = mp.mpf(10) ** -25, mp.mpf(shape or 0)
        for (kind, z, z_upper), (value, in_mu, _, in_shape) in zip(cases, results, strict=True):
            low, high = mp.mpf(z), mp.mpf(z_upper)
            truth = exact(name, kind, low, high, s)
            twin = getattr(error, f"log_{kind}")(*(z, z_upper)[: 1 + (kind == "interval")], *given)
            where = f"{kind} at {z}, {z_upper}"
            assert value == pytest.approx(float(truth), rel=1e-9, abs=1e-10), where
            assert twin == pytest.approx(float(truth), rel=1e-9, abs=1e-10), where
            slope = (exact(name, kind, low - step, high - step, s) - truth) / step
            assert in_mu[0] == pytest.approx(float(slope), rel=1e-7, abs=1e-8), where
            if given:
                slope = (exact(name, kind, low, high, s + step) - truth) / step
                assert in_shape == pytest.approx(float(slope), rel=1e-7, abs=1e-8), where


@pytest.mark.parametrize(("name", "shape"), ERROR_CASES)
def test_sums_equal_the_rows(run, name, shape):
    rng = np.random.default_rng(1)
    bulk = np.r_[0, rng.uniform(-5, 5, 60)]
    batches = [bulk, bulk[:8] / 100, np.r_[bulk[:5], -40, 40], np.r_[bulk[:5], -300], np.r_[bulk[:5], 300]]
    batches += [np.r_[bulk[:5], -33, 20], np.r_[bulk[:5], -650]] if name in ("normal", "gumbel") else []
    sums, rows = [], []
    for kind in CODES:
        for batch in [np.zeros(0), *batches]:
            z = spread(name, shape, batch)
            z_upper = z + rng.choice([1e-5, 0.003, 0.5, 4], len(z))
            weight = rng.choice([0.5, 1, 3], len(z)) * (np.arange(len(z)) != 2)
            sums.append(Job((name, kind), z, z_upper, shape, weight))
            rows += [error_job(name, kind, *ends, shape) for ends in zip(z, z_upper, strict=True)]
    results = run([*sums, *rows])
    singles = iter(results[len(sums) :])
    for job, (value, in_z, in_upper, in_shape) in zip(sums, results, strict=False):
        each = np.array([np.hstack(next(singles)) for _ in job.weight]).reshape(-1, 4) * job.weight[:, None]
        dropped = np.log(2 * np.pi) / 2 * job.weight.sum() * (job.task == ("normal", "pdf"))
        assert value - dropped == pytest.approx(each[:, 0].sum(), rel=1e-8, abs=1e-8), job
        assert in_z + in_upper == pytest.approx(-each[:, 1], rel=1e-6, abs=1e-6), job
        assert in_shape == pytest.approx(each[:, 3].sum(), rel=1e-6, abs=1e-6), job
        if ERRORS[name].has_sigma and job.task[1] == "interval":
            assert in_z * job.u + in_upper * job.v == pytest.approx(-each[:, 2], rel=1e-6, abs=1e-6), job


@pytest.mark.parametrize("name", FAMILIES)
def test_rows_equal_the_twin_on_the_outcome_scale(run, name):
    family = FAMILIES[name]
    given = {"mu": 0.4, "sigma": 0.7, "nu": 3.5, "shape": 2.2, "q": -0.6}
    params = {key: given[key] for key in family.parameters}
    bounds = [(2, 2), (-np.inf, 2), (2, np.inf), (1, 3), (0, 2), (-1, 2), (0, np.inf), (-np.inf, np.inf)]
    bounds += [(1, 1e250 if family.positive else 1e9)]  # an end at which exp overflows
    results = run([row_job(family, Censored([lower], [upper]), params) for lower, upper in bounds])
    keys = ["mu", "sigma", family.shape.name if family.shape else None]
    for ends, (value, *gradient) in zip(bounds, results, strict=True):
        assert value == pytest.approx(family.log_lik(*ends, **params), abs=1e-11)
        for key, slope in zip(keys, np.hstack(gradient), strict=True):
            if key in params:
                up, down = (family.log_lik(*ends, **params | {key: params[key] + h}) for h in (1e-5, -1e-5))
                assert slope == pytest.approx((up - down) / 2e-5, abs=1e-7), (ends, key)


def test_hard_cases(run):
    cases = [
        ("normal", {"sigma": 1}, (9, np.inf), -43.6281),
        ("normal", {"sigma": 1}, (40, np.inf), -804.6084),
        ("weibull", {"sigma": 0.5}, (-np.inf, 1e-9), -41.4465),
        ("gamma", {"shape": 40}, (45, np.inf), -1.5684),
        ("normal", {"sigma": 1}, (9, 10), -43.6282),
        ("normal", {"sigma": 1}, (-41, -40), -804.6084),
        ("lognormal", {"sigma": 1}, (0, 2), -0.2799),
        ("lognormal", {"sigma": 1}, (0, np.inf), 0),
    ]
    jobs = [
        row_job(FAMILIES[name], Censored(*zip(ends)), {"mu": 0} | given) for name, given, ends, _ in cases
    ]
    results = np.array([np.hstack(result) for result in run(jobs)])
    assert results[:, 0] == pytest.approx([case[-1] for case in cases], abs=5e-5)
    assert np.isfinite(results).all()
