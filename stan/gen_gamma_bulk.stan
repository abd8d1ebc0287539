// The CDF on a whole vector: the two series of gen_gamma_log_sf, with coefficients that all rows share.
vector gen_gamma_bulk_mass(vector z, real q) {
  vector[rows(z)] x = q * z;
  vector[rows(z)] front;
  vector[rows(z)] base;
  if (square(q) < 1.0 / 12) {
    array[17] real bend_series = gen_gamma_bend_series(17);
    vector[rows(z)] t = z .* sqrt(polynomials(x, bend_series));
    base = 0.5 * erfc(t * -sqrt(0.5));
    front = exp(-0.5 * square(t)) * -inv_sqrt(2 * pi());
    x = q * t;
  } else {
    vector[rows(z)] growth = exp(x);
    base = rep_vector(q < 0, rows(z));
    front = exp((x + 1 - growth) * inv_square(q));
    x = growth;
  }
  int terms = size(gen_gamma_bulk_series(q));
  array[terms] real c = gen_gamma_bulk_series(q);
  return fma(front, polynomials(x, c), base);
}

real gen_gamma_sum_log_pdf(vector z, data vector weight, real q) {
  vector[rows(weight)] w = q * z;
  real fall;
  if (all_within(w, 0.1)) {
    array[10] real bend_series = gen_gamma_bend_series(10);
    vector[rows(weight)] bend = polynomials(w, bend_series);
    fall = dot_product(weight, square(z) .* bend) / 2;
  } else {
    fall = dot_product(weight, exp(w) - 1 - w) / square(q);
  }
  return sum(weight) * gen_gamma_log_peak(q) - fall;
}
