// The range of z over which log_gamma_bulk_mass is accurate.
array[] real log_gamma_bulk(real shape) {
  array[2] real standardised = gen_gamma_bulk(inv_sqrt(shape));
  return {log(shape) + standardised[1] / sqrt(shape), log(shape) + standardised[2] / sqrt(shape)};
}

vector log_gamma_bulk_mass(vector z, real shape) {
  real q = inv_sqrt(shape);
  vector[rows(z)] standardised = (z - log(shape)) * sqrt(shape);
  return gen_gamma_bulk_mass(standardised, q);
}

real log_gamma_sum_log_pdf(vector z, data vector weight, real shape) {
  return shape * dot_product(weight, z) - dot_product(weight, exp(z)) - sum(weight) * lgamma(shape);
}
