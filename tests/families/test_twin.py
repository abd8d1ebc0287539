"""The families in NumPy, against SciPy's distributions and numerical integration."""

import json
from itertools import pairwise

import numpy as np
import pytest
import reference
from scipy import integrate, stats

import stancens as sc
from stancens.censoring import Censored
from stancens.codegen.rows import encode
from stancens.families import FAMILIES, family_from_dict

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
INF = np.inf


def gengamma(mu, sigma, q):
    if q == 0:
        return stats.lognorm(sigma, scale=np.exp(mu))
    return stats.gengamma(1 / q**2, q / sigma, scale=np.exp(mu + sigma * np.log(q**2) / q))


SCIPY = {
    "normal": lambda mu, sigma: stats.norm(mu, sigma),
    "logistic": lambda mu, sigma: stats.logistic(mu, sigma),
    "student_t": lambda mu, sigma, nu: stats.t(nu, mu, sigma),
    "lognormal": lambda mu, sigma: gengamma(mu, sigma, 0),
    "weibull": lambda mu, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mu)),
    "loglogistic": lambda mu, sigma: stats.fisk(1 / sigma, scale=np.exp(mu)),
    "exponential": lambda mu: stats.expon(scale=np.exp(mu)),
    "gamma": lambda mu, shape: stats.gamma(shape, scale=np.exp(mu)),
    "gengamma": gengamma,
}
VARIANTS = {
    "student_t": [{"nu": 0.6}, {"nu": 1.0}, {"nu": 400.0}],
    "loglogistic": [{"sigma": 0.99999}, {"sigma": 1.0}, {"sigma": 3.0}],
    "gamma": [{"shape": 0.1}, {"shape": 40.0}, {"mu": -6.0, "shape": 900.0}],
    "gengamma": [{"q": 0.0}, {"q": -0.03}, {"q": 2.0}, {"q": -2.0}, {"q": -0.5, "sigma": 2.0}],
}
USUAL = {"mu": 0.4, "sigma": 0.7, "nu": 3.5, "shape": 2.2, "q": -0.6}


def usual(family):
    return {key: USUAL[key] for key in family.parameters}


each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
each_case = pytest.mark.parametrize(
    ("family", "params"),
    [
        pytest.param(family, usual(family) | variant, id=f"{name}{list(variant.values())}")
        for name, family in FAMILIES.items()
        for variant in [{}, *VARIANTS.get(name, [])]
    ],
)


def integral(function, lower, upper):
    """Of a function of y, taken over asinh(y / 1e-12) so that heavy tails and spikes at 0 are tame."""
    edges = np.linspace(*np.arcsinh(np.clip([lower, upper], -1e60, 1e60) * 1e12), 400)
    pieces = integrate.tanhsinh(
        lambda s: function(np.sinh(s) / 1e12) * np.cosh(s) / 1e12, edges[:-1], edges[1:], maxlevel=3
    )
    return pieces.integral.sum()


def test_reference_rows():
    for row in reference.answers("log_lik.json"):
        window = row["trunc_lower"], row["trunc_upper"]
        value = sc.family(row["family"]).log_lik(row["lower"], row["upper"], window, **row["params"])
        assert value == pytest.approx(row["log_lik"], rel=1e-9, abs=1e-9), row


@pytest.mark.parametrize(
    ("name", "params", "bounds", "entry", "expected"),
    [
        ("normal", {"sigma": 1}, (9, None), None, -43.6281),
        ("normal", {"sigma": 1}, (40, None), None, -804.6084),
        ("weibull", {"sigma": 0.5}, (None, 1e-9), None, -41.4465),
        ("gamma", {"shape": 40}, (45, None), None, -1.5684),
        ("normal", {"sigma": 1}, (9, 10), None, -43.6282),
        ("normal", {"sigma": 1}, (-41, -40), None, -804.6084),
        ("exponential", {}, (None, 2), 1, -0.4587),
        ("gamma", {"shape": 10}, (0.05, 0.1), 0.025, -38.2222),
        ("normal", {"sigma": 1}, (1, 1), 0, -0.7258),
        ("lognormal", {"sigma": 1}, (0, 2), None, -0.2799),
        ("lognormal", {"sigma": 1}, (0, None), None, 0),
        ("normal", {"sigma": 1}, (None, None), 1, 0),
        ("normal", {"sigma": 1}, (0, 0), 1, -INF),
        ("normal", {"sigma": 1}, (None, 1), 1, -INF),
        ("weibull", {"sigma": 1}, (-1, -1), None, -INF),
        ("gamma", {"shape": 2}, (None, 0), None, -INF),
    ],
)
def test_hard_cases(name, params, bounds, entry, expected):
    value = sc.family(name).log_lik(*bounds, truncation=(entry, None), mu=0, **params)
    assert value == pytest.approx(expected, abs=5e-5 if expected else 0)


@each_case
def test_density_tails_and_quantiles_equal_scipy(family, params):
    theirs, p = SCIPY[family.name](**params), np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    y = theirs.ppf(p)
    assert family.quantile(p, **params) == pytest.approx(y, rel=1e-8)
    assert family.log_pdf(y, **params) == pytest.approx(theirs.logpdf(y), abs=1e-9)
    assert family.log_cdf(y, **params) == pytest.approx(np.log(p), abs=1e-8)
    assert family.log_sf(y, **params) == pytest.approx(np.log1p(-p), abs=1e-8)


@each_case
def test_ends_of_the_support(family, params):
    ends = [0 if family.positive else -INF, INF]
    assert family.quantile([0, 1], **params).tolist() == ends
    assert family.log_cdf(ends, **params).tolist() == [-INF, 0]
    assert family.log_sf(ends, **params).tolist() == [0, -INF]
    assert family.log_pdf(ends, **params).tolist() == [-INF, -INF]
    for method in (family.quantile, family.log_pdf, family.log_cdf, family.log_sf):
        assert np.isnan(method(np.nan, **params))
    assert np.isnan(family.quantile([-0.1, 1.1], **params)).all()


@each_case
def test_means_equal_integrals(family, params):
    theirs = SCIPY[family.name](**params)
    low, middle, high = theirs.ppf([0.05, 0.6, 0.999])
    heavy = params.get("nu", 2) <= 1 or params.get("q", 0) * params.get("sigma", 0) <= -1
    heavy |= family.name == "loglogistic" and params["sigma"] >= 1
    floor = 0 if family.positive else -INF

    def moment(lower, upper):
        with np.errstate(all="ignore"):
            return integral(lambda y: y * theirs.pdf(y), lower, upper)

    for lower, upper in [(low, middle), (low, high), (middle, high), (floor, low), (floor, high)]:
        if heavy and lower == -INF:
            assert family.mean_between(lower, upper, **params) == -INF
            continue
        inside = moment(lower, upper)
        mean = inside / (theirs.cdf(upper) - theirs.cdf(lower))
        clipped = inside + upper * theirs.sf(upper) + (lower * theirs.cdf(lower) if lower > floor else 0)
        assert family.mean_between(lower, upper, **params) == pytest.approx(mean, rel=1e-7)
        assert family.clipped_mean(lower, upper, **params) == pytest.approx(clipped, rel=1e-7)
    if heavy:
        assert family.mean_between(middle, None, **params) == family.clipped_mean(low, None, **params) == INF
        np.testing.assert_equal(family.mean(**params), INF if family.positive else np.nan)
    else:
        mean = theirs.mean() if params.get("q") != -0.03 else moment(0, 1e4)
        above = (mean - moment(floor, middle)) / 0.4
        assert family.mean(**params) == pytest.approx(mean, rel=1e-7)
        assert family.mean_between(middle, None, **params) == pytest.approx(above, rel=1e-7)
    assert family.mean_between(middle, middle, **params) == middle
    assert family.clipped_mean(middle, middle, **params) == pytest.approx(middle)


def test_recorded_mean_of_a_tobit_outcome():
    assert sc.family("normal").clipped_mean(0, None, mu=-1, sigma=1) == pytest.approx(0.0833, abs=5e-5)


def test_means_in_far_tails():
    normal, weibull = sc.family("normal"), sc.family("weibull")
    assert normal.mean_between(300, None, mu=0, sigma=1) == pytest.approx(
        300 + 1 / 300 - 2 / 300**3, rel=1e-9
    )
    assert normal.clipped_mean(0, None, mu=50, sigma=1) == pytest.approx(50)
    for start in (5.0, 2e3, 1e20):  # an exponential has no memory
        assert weibull.mean_between(start, None, mu=0, sigma=1) == pytest.approx(start + 1, rel=1e-9)
    assert weibull.mean_between(None, 1e-200, mu=0, sigma=1) == pytest.approx(0.5e-200, rel=1e-9, abs=0)
    assert weibull.clipped_mean(None, [0, 1e300], mu=0, sigma=0.1) == pytest.approx([0, 0.9513507699])
    assert sc.family("loglogistic").mean_between(1e150, None, mu=0, sigma=0.5) == pytest.approx(2e150)


@each_case
def test_draws_follow_the_distribution_within_their_bounds(family, params):
    rng = np.random.default_rng(1)
    low, middle, high = family.quantile([0.1, 0.5, 0.97], **params)
    bounds = [(-INF, INF), (-INF, low), (low, middle), (high, INF)]
    for z in (-300, -40, 40, 300):
        y = params["mu"] + params.get("sigma", 1) * z
        y = np.exp(y) if family.positive and abs(y) < 700 else y
        for ends in [(-INF, y)] if z < 0 else [(y, INF), (y, 1.01 * y)]:
            # Under a doubly exponential tail, the whole mass is within rounding error of the bound.
            if -1e6 < family.log_lik(*ends, **params) < 0 and abs(y) > 1e-200:
                bounds.append(ends)
    for lower, upper in bounds:
        draws = family.sample(rng, np.full(600, lower), upper, **params)
        assert ((draws > lower) & (draws <= upper)).all()
        uniform = np.exp(family.log_lik(None, draws, truncation=(lower, upper), **params))
        assert stats.kstest(uniform, "uniform").pvalue > 1e-4, (lower, upper)
    assert family.sample(rng, middle, middle, **params) == middle


def test_draws_past_any_representable_tail_sit_at_the_bound():
    draws = sc.family("weibull").sample(np.random.default_rng(1), [2, 1e9], mu=0, sigma=0.01)
    assert draws == pytest.approx([2, 1e9])


@each_family
def test_tables_of_draws_by_rows_equal_single_cells(family):
    rng = np.random.default_rng(2)
    lower, upper = np.array([[1, -INF, 2, 1, -INF, 0, 1], [1, 2, INF, 3, INF, 2, 1 + 1e-9]])
    entry = np.array([0.5, -INF, 1, 0, 0.2, 1, -INF])
    params = {key: value + rng.uniform(0, 0.6, (3, 1)) for key, value in usual(family).items()}
    params["mu"] = rng.normal(size=(3, 7))
    if "q" in params:
        params["q"] = np.array([[-2.0], [0.0], [0.4]])
    for method in (
        lambda lower, upper, entry, **given: family.log_lik(lower, upper, (entry, 50), **given),
        lambda lower, upper, _, **given: family.mean_between(lower, upper, **given),
        lambda lower, upper, _, **given: family.clipped_mean(lower, upper, **given),
    ):
        cells = np.vectorize(method)(lower, upper, entry, **params)
        np.testing.assert_allclose(method(lower, upper, entry, **params), cells, rtol=1e-9)
        columns = {key: value.T for key, value in params.items()}
        np.testing.assert_allclose(
            method(*np.c_[lower, upper, entry].T[..., None], **columns), cells.T, rtol=1e-9
        )
    assert family.log_lik([], [], **usual(family)).shape == (0,)


def test_the_cauchy_cdf_keeps_its_digits_near_the_centre():
    y = np.array([-1e-8, 1e-6, 9e-4, 2e-3])
    expected = np.log(0.5 + np.arctan(y) / np.pi)
    assert sc.StudentT(nu=1).log_cdf(y, mu=0, sigma=1) == pytest.approx(expected, abs=1e-12)


def test_gengamma_is_smooth_through_the_lognormal():
    family, y = sc.family("gengamma"), np.exp([[-6], [-1], [0], [0.3], [5]])
    for centre in (0, -0.05, 0.05, 12**-0.5):  # where formulas change
        for method in (family.log_pdf, family.log_cdf, family.log_sf):
            values = method(y, mu=0, sigma=1, q=centre + np.arange(-4, 5) * 1e-6)
            assert np.abs(np.diff(values, 3)).max() < 1e-11


@each_family
def test_the_intervals_of_a_partition_share_all_the_mass(family):
    cuts = [-INF, *np.sort(np.random.default_rng(3).uniform(0, 6, 30)), INF]
    logs = [family.log_lik(*ends, truncation=(0.5, 5), **usual(family)) for ends in pairwise(cuts)]
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-12)


def test_a_parameter_outside_its_range_gives_nan():
    assert np.isnan(sc.family("normal").log_lik(1, None, mu=0, sigma=-1))
    assert np.isnan(sc.family("gamma").log_lik(1, 1, mu=0, shape=0))


def test_wrong_parameters_are_named():
    with pytest.raises(sc.ModelError, match="takes the parameters mu, shape; got mu, sigma"):
        sc.family("gamma").log_pdf(1, mu=0, sigma=1)


@pytest.mark.parametrize(("given", "meant"), [("Weibul", "weibull"), ("gaussian", "normal")])
def test_a_misspelt_family_suggests_the_nearest(given, meant):
    with pytest.raises(sc.DataError, match=f"Did you mean '{meant}'"):
        sc.family(given)


def test_fixed_degrees_of_freedom():
    fixed = sc.StudentT(nu=4)
    assert fixed.parameters == ("mu", "sigma")
    assert fixed.log_sf(2, mu=0, sigma=1) == pytest.approx(stats.t.logsf(2, 4))
    assert sc.StudentT() == sc.family("student_t")
    for bad in (0, -1, INF, np.nan, "4", True):
        with pytest.raises(sc.ModelError, match="nu must be a finite number above 0"):
            sc.StudentT(nu=bad)


@pytest.mark.parametrize("family", [*FAMILIES.values(), sc.StudentT(4)], ids=repr)
def test_a_family_survives_json(family):
    assert family_from_dict(json.loads(json.dumps(family.to_dict()))) == family


def test_a_bound_at_zero_is_open_only_under_a_positive_family():
    sets = Censored([2, -INF, 3, 0, 0, -INF, 2], [2, 4, INF, 5, INF, INF, 6])
    positive, real = encode(sets, positive=True), encode(sets, positive=False)
    assert positive["code"].tolist() == [0, -1, 1, -1, 2, 2, 3]
    assert positive["y"].tolist() == [2, 4, 3, 5, 1, 1, 2]
    assert positive["y_upper"].tolist() == [1, 1, 1, 1, 1, 1, 6]
    assert real["code"].tolist() == [0, -1, 1, 3, 1, 2, 3]
