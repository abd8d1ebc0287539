// The standard logistic error.
real logistic_log_pdf(real z) {
  return z - 2 * log1p_exp(z);
}

real logistic_log_cdf(real z) {
  return -log1p_exp(-z);
}

real logistic_log_sf(real z) {
  return -log1p_exp(z);
}

real logistic_sum_log_sf(vector z, data vector weight) {
  return -dot_product(weight, log1p_exp(z));
}

real logistic_sum_log_cdf(vector z, data vector weight) {
  return logistic_sum_log_sf(-z, weight);
}

real logistic_sum_log_pdf(vector z, data vector weight) {
  return dot_product(weight, z) + 2 * logistic_sum_log_sf(z, weight);
}

real logistic_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  return logistic_sum_log_sf(z_lower, weight) + logistic_sum_log_cdf(z_upper, weight)
  + dot_product(weight, log1m_exp(z_lower - z_upper));
}
