"""Each prior against SciPy."""

import numpy as np
import pytest
from scipy import stats

import stancens as sc
from stancens import priors

CASES = [
    (priors.Normal(1, 2), stats.norm(1, 2)),
    (priors.StudentT(3, 1, 2), stats.t(3, 1, 2)),
    (priors.Cauchy(1, 2), stats.cauchy(1, 2)),
    (priors.HalfNormal(2), stats.halfnorm(0, 2)),
    (priors.HalfCauchy(2), stats.halfcauchy(0, 2)),
    (priors.HalfStudentT(1, 2), stats.halfcauchy(0, 2)),
    (priors.LogNormal(1, 2), stats.lognorm(2, scale=np.e)),
    (priors.Gamma(3, 2), stats.gamma(3, scale=0.5)),
    (priors.Exponential(2), stats.expon(scale=0.5)),
    (priors.Beta(2, 3), stats.beta(2, 3)),
]


@pytest.mark.parametrize(("prior", "expected"), CASES, ids=[repr(prior) for prior, _ in CASES])
def test_quantiles_and_densities(prior, expected):
    p = np.array([0.01, 0.3, 0.9])
    x = expected.ppf(p)
    np.testing.assert_allclose(prior.quantile(p, prior.positive), x, rtol=1e-8)
    np.testing.assert_allclose(np.diff(prior.log_density(x, prior.positive)), np.diff(expected.logpdf(x)))
    assert priors.prior_from_dict(prior.to_dict()) == prior


@pytest.mark.parametrize("arguments", [(0, 0), (np.nan, 1), (0, "1")])
def test_impossible_numbers_are_refused(arguments):
    with pytest.raises(sc.ModelError, match="must be a finite number"):
        priors.Normal(*arguments)
