// Student's t error. Stan's own tails underflow, and their gradient in nu is slow.

// The log density at 0. A difference of log gammas loses digits as nu grows, so a series takes over.
real student_t_log_peak(real nu) {
  real result;
  if (nu > 100) {
    result = -log(2 * pi()) / 2 - (0.25 - (1.0 / 24 - 0.05 / square(nu)) / square(nu)) / nu;
  } else {
    result = lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu * pi()) / 2;
  }
  return result;
}

real student_t_log_pdf(real z, real nu) {
  return student_t_log_peak(nu) - (nu + 1) / 2 * log1p(square(z) / nu);
}

real student_t_log_sf(real z, real nu) {
  real log_pdf = student_t_log_pdf(z, nu);
  real z2 = square(z);
  real result;
  if (z2 < fmin(9, nu / 2)) {
    // The mass between 0 and z, as the density times a hypergeometric series.
    real u = z2 / (nu + z2);
    real term = 1;
    real series = 1;
    int k = 1;
    while (term > 1e-16) {
      term *= u * (nu + k) / (k + 2);
      series += term;
      k += 2;
    }
    result = log(0.5 - z * exp(log_pdf) * series);
  } else {
    // The mass beyond |z|, as the density over Gauss's continued fraction.
    real ratio = nu / z2;
    real fraction = 1;
    int k = z2 > 25 || ratio < 0.5 ? 18 : 44;
    while (k > 0) {
      fraction = 1 + k * ratio * (nu + (k - 1)) / ((nu + (2 * k - 2)) * (nu + 2 * k) * fraction);
      k -= 1;
    }
    result = log_pdf + log((1 / abs(z) + abs(z) / nu) / fraction);
    if (z < 0) {
      result = log1m_exp(result);
    }
  }
  return result;
}

real student_t_log_cdf(real z, real nu) {
  return student_t_log_sf(-z, nu);
}

// The range of z over which student_t_bulk_mass is accurate.
array[] real student_t_bulk(real nu) {
  real edge = sqrt(nu * expm1(fmin(2, 12 / nu)));
  return {-edge, edge};
}

array[] real student_t_bulk_series(real nu) {
  // The power series of sqrt(s / (1 - exp(-s))).
  array[24] real g = {
    1, 0.25, 0.0104166666666667, -0.00260416666666667, -9.765625e-5, 5.1540798611111e-5,
    1.27560247189e-6, -1.11009708788e-6, -1.9670584004e-8, 2.48363198847e-8, 3.396661996e-10,
    -5.6900718339e-10, -6.33723016e-12, 1.325131516e-11, 1.2468359e-13, -3.12299938e-13, -2.546989e-15,
    7.426702e-15, 5.34889e-17, -1.77858e-16, -1.1474e-18, 4.2835e-18, 2.503e-20, -1.036e-19
  };
  array[34] real c;
  real peak = exp(student_t_log_peak(nu));
  real power = peak;
  c[1] = peak;
  for (k in 2:34) {
    power /= nu;
    c[k] = (c[k - 1] + (k <= 24 ? g[k] : 0) * power) / (2 * k - 1);
  }
  return c;
}
