// The range of z over which gen_gamma_bulk_mass is accurate.
array[] real gen_gamma_bulk(real q) {
  array[2] real edges = {-3.4, 3.4};
  if (square(q) >= 1.0 / 12) {
    edges = sort_asc({-(3 * abs(q) + 7 * square(q)) / q, log1p(3 * abs(q) + 2 * square(q)) / q});
  }
  return edges;
}

// The CDF on a whole vector: the two series of gen_gamma_log_sf, with coefficients that all rows share.
vector gen_gamma_bulk_mass(vector z, real q) {
  vector[rows(z)] w = q * z;
  vector[rows(z)] cdf;
  if (square(q) < 1.0 / 12) {
    array[17] real bend_series = gen_gamma_bend_series(17);
    array[25] real temme_series = gen_gamma_temme_series(q);
    vector[rows(z)] bend = polynomials(w, bend_series);
    vector[rows(z)] t = z .* sqrt(bend);
    vector[rows(z)] eta = q * t;
    vector[rows(z)] series = polynomials(eta, temme_series);
    cdf = 0.5 * erfc(t * -sqrt(0.5)) - exp(-0.5 * square(t)) .* series * inv_sqrt(2 * pi());
  } else {
    real a = inv_square(q);
    real largest = 1 + 3 * abs(q) + 2 * square(q);  // of x / a within the bulk
    array[100] real c;
    int K = 1;
    real term = 1;
    c[1] = q * exp(gen_gamma_log_peak(q));
    while (term > 1e-13) {
      real factor = a / (a + K);
      c[K + 1] = c[K] * factor;
      term *= largest * factor;
      K += 1;
    }
    array[K] real used = c[1:K];
    vector[rows(z)] growth = exp(w);
    vector[rows(z)] series = polynomials(growth, used);
    cdf = fma(exp(a * (w + 1 - growth)), series, q < 0 ? 1.0 : 0.0);
  }
  return cdf;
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
