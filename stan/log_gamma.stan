// The log of a gamma variable with scale 1. It is log(shape) + q * e, for a generalised gamma
// error e with q = 1 / sqrt(shape).
real log_gamma_log_pdf(real z, real shape) {
  return gen_gamma_log_pdf((z - log(shape)) * sqrt(shape), inv_sqrt(shape)) + log(shape) / 2;
}

real log_gamma_log_cdf(real z, real shape) {
  return gen_gamma_log_cdf((z - log(shape)) * sqrt(shape) | inv_sqrt(shape));
}

real log_gamma_log_sf(real z, real shape) {
  return gen_gamma_log_sf((z - log(shape)) * sqrt(shape), inv_sqrt(shape));
}
