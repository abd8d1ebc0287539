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

real student_t_sum_log_pdf(vector z, data vector weight, real nu) {
  vector[rows(weight)] r = square(z) * inv(nu);
  real spread;
  if (nu < 1000) {
    spread = dot_product(weight, log(1 + r));  // quicker than log1p
  } else {
    spread = dot_product(weight, log1p(r));
  }
  return sum(weight) * student_t_log_peak(nu) - (nu + 1) / 2 * spread;
}
