// The minimum Gumbel error: the log of a standard exponential.
real gumbel_log_pdf(real z) {
  return z - exp(z);
}

// An exp that overflowed would turn the gradient of an interval into NaN.
real gumbel_log_sf(real z) {
  real result = negative_infinity();
  if (z < 709) {
    result = -exp(z);
  }
  return result;
}

real gumbel_log_cdf(real z) {
  real result = z;
  if (z > -40) {
    result = log1m_exp(gumbel_log_sf(z));
  }
  return result;
}

// Weighted sums for the model block: on whole vectors, unless exp could underflow or overflow.
real gumbel_sum_log_sf(vector z, data vector weight) {
  return -dot_product(weight, exp(z));
}

real gumbel_sum_log_pdf(vector z, data vector weight) {
  return dot_product(weight, z) + gumbel_sum_log_sf(z, weight);
}

real gumbel_sum_log_cdf(vector z, data vector weight) {
  real total;
  if (all_within(z, 600)) {
    total = dot_product(weight, log(-expm1(-exp(z))));
  } else {
    total = gumbel_loop_log_cdf(z | weight);
  }
  return total;
}

real gumbel_sum_log_interval(vector z_lower, vector z_upper, data vector weight) {
  real total;
  if (all_within(z_lower, 600) && all_within(z_upper, 600)) {
    // Survive to the lower end, then fail within the hazard that accrues up to the upper one.
    vector[rows(weight)] hazard = exp(z_lower);
    total = dot_product(weight, log(-expm1(hazard - exp(z_upper)))) - dot_product(weight, hazard);
  } else {
    total = gumbel_loop_log_interval(z_lower, z_upper, weight);
  }
  return total;
}
