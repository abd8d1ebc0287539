// The log of a gamma variable with scale 1. It is log(shape) + q * e, for a generalised gamma
// error e with q = 1 / sqrt(shape).
real log_gamma_log_pdf(real z, real shape) {
  return shape * z - exp(z) - lgamma(shape);
}

real log_gamma_log_cdf(real z, real shape) {
  return log_gamma_log_tail(z, shape, 0);
}

real log_gamma_log_sf(real z, real shape) {
  return log_gamma_log_tail(z, shape, 1);
}

real log_gamma_log_tail(real z, real shape, int is_upper) {
  real result;
  if (shape > 12 && abs(z - log(shape)) < 1) {
    real q = (is_upper ? 1 : -1) * inv_sqrt(shape);
    result = gen_gamma_log_sf((z - log(shape)) / q, q);
  } else if (z > 690) {  // an exp that overflowed would turn the gradient of an interval into NaN
    result = is_upper ? negative_infinity() : 0;
  } else {
    result = gamma_log_tail(exp(z), shape, log_gamma_log_pdf(z, shape), is_upper);
  }
  return result;
}

// The range of z over which log_gamma_bulk_mass is accurate.
array[] real log_gamma_bulk(real shape) {
  array[2] real standardised = gen_gamma_bulk(inv_sqrt(shape));
  return {log(shape) + standardised[1] / sqrt(shape), log(shape) + standardised[2] / sqrt(shape)};
}
