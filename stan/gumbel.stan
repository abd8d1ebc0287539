// The minimum Gumbel error: the log of a standard exponential.
real gumbel_log_pdf(real z) {
  return z - exp(z);
}

// An exp that overflowed would turn the gradient of an interval into NaN.
real gumbel_log_sf(real z) {
  return z > 700 ? negative_infinity() : -exp(z);
}

real gumbel_log_cdf(real z) {
  return z < -40 ? z : log1m_exp(gumbel_log_sf(z));
}

real gumbel_sum_log_sf(vector z, data vector weight) {
  return -dot_product(weight, exp(z));
}

real gumbel_sum_log_pdf(vector z, data vector weight) {
  return dot_product(weight, z) - dot_product(weight, exp(z));
}

real gumbel_sum_log_cdf(vector z, data vector weight) {
  return gumbel_loop_log_cdf(z, weight);
}

real gumbel_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  return gumbel_loop_log_interval(z_lower, z_upper, weight);
}
