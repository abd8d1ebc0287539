// The log of the upper or lower tail of a gamma distribution with shape a, given the log density of log x.
// Stan's own incomplete gamma functions underflow, and their gradient in a is rough.
// It converges quickly if a < 12 or |log(x / a)| > 1.
real gamma_log_tail(real x, real a, real log_density, int is_upper) {
  int from_above = x > 2 * a + 5;
  real result;
  if (from_above) {
    // Legendre's continued fraction. Its depth is fixed: at a whole a the value settles before the gradient.
    real excess = x - a;
    real fraction = x;
    int k = 24;
    while (k > 0) {
      fraction = excess + (2 * k - 1) + k * (a - k) / fraction;
      k -= 1;
    }
    result = log_density - log(fraction);
  } else {
    real term = 1;
    real series = 1;
    int k = 1;
    while (term > 1e-16 * series) {
      term *= x / (a + k);
      series += term;
      k += 1;
    }
    result = log_density + log(series / a);
  }
  return from_above == is_upper ? result : log1m_exp(result);
}
