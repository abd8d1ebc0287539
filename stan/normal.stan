// The standard normal error.
real normal_log_pdf(real z) {
  return -0.5 * (square(z) + log(2 * pi()));
}

real normal_log_cdf(real z) {
  return normal_log_sf(-z);
}

real normal_sum_log_pdf(vector z, data vector weight) {
  return -0.5 * dot_product(weight, square(z));
}

// Weighted sums for the model block: on whole vectors, unless a tail could underflow.
real normal_sum_log_cdf(vector z, data vector weight) {
  real total;
  if (all_within(z, 35)) {
    total = dot_product(weight, log(erfc(z * -sqrt(0.5)))) - log2() * sum(weight);
  } else {
    total = normal_loop_log_cdf(z | weight);
  }
  return total;
}

real normal_sum_log_sf(vector z, data vector weight) {
  real total;
  if (all_within(z, 35)) {
    total = dot_product(weight, log(erfc(z * sqrt(0.5)))) - log2() * sum(weight);
  } else {
    total = normal_loop_log_sf(z, weight);
  }
  return total;
}

real normal_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  real total;
  if (all_within(z_lower, 35) && all_within(z_upper, 35)) {
    // Mirror each interval into the upper tail, where erfc keeps its digits.
    vector[rows(weight)] centre = abs(z_upper + z_lower) * sqrt(0.125);
    vector[rows(weight)] half_width = (z_upper - z_lower) * sqrt(0.125);
    total = dot_product(weight, log(erfc(centre - half_width) - erfc(centre + half_width)))
    - log2() * sum(weight);
  } else {
    total = normal_loop_log_interval(z_lower, z_upper, weight);
  }
  return total;
}
