// The CDF on a whole vector.
vector log_gamma_bulk_mass(vector z, real shape) {
  real q = inv_sqrt(shape);
  vector[rows(z)] standardised = (z - log(shape)) * sqrt(shape);
  return gen_gamma_bulk_mass(standardised, q);
}

real log_gamma_sum_log_pdf(vector z, data vector weight, real shape) {
  return shape * dot_product(weight, z) - dot_product(weight, exp(z)) - sum(weight) * lgamma(shape);
}
