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

// Weighted sums for the model block. Written in |z| nothing overflows, and exp and log
// run on whole vectors, which log1p_exp does not.
real logistic_sum_log_pdf(vector z, data vector weight) {
  vector[rows(weight)] distance = abs(z);
  return -dot_product(weight, distance) - 2 * dot_product(weight, log(1 + exp(-distance)));
}

real logistic_sum_log_cdf(vector z, data vector weight) {
  return (logistic_sum_log_pdf(z, weight) + dot_product(weight, z)) / 2;
}

real logistic_sum_log_sf(vector z, data vector weight) {
  return (logistic_sum_log_pdf(z, weight) - dot_product(weight, z)) / 2;
}

real logistic_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  return logistic_sum_log_sf(z_lower, weight) + logistic_sum_log_cdf(z_upper | weight)
  + dot_product(weight, log(1 - exp(z_lower - z_upper)));
}
