// The standard normal error.
real normal_log_pdf(real z) {
  return -0.5 * (square(z) + log(2 * pi()));
}

// erfc has an exact gradient but underflows near z = 37, so an asymptotic series takes over.
real normal_log_sf(real z) {
  real result;
  if (z < 30) {
    result = log(0.5 * erfc(z * sqrt(0.5)));
  } else {
    real r = inv_square(z);
    result = normal_log_pdf(z) - log(z) + r * (-1 + r * (2.5 + r * (-37.0 / 3 + r * 88.25)));
  }
  return result;
}

real normal_log_cdf(real z) {
  return normal_log_sf(-z);
}

real normal_sum_log_pdf(vector z, data vector weight) {
  return -0.5 * dot_product(weight, square(z));
}

real normal_sum_log_sf(vector z, data vector weight) {
  return max(z) < 30 ? dot_product(weight, log(erfc(z * sqrt(0.5)))) - log2() * sum(weight) : normal_loop_log_sf(z, weight);
}

real normal_sum_log_cdf(vector z, data vector weight) {
  return normal_sum_log_sf(-z, weight);
}

real normal_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  return normal_loop_log_interval(z_lower, z_upper, weight);
}
