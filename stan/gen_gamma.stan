// Prentice's generalised gamma error: log(x / a) / q, where x is gamma with shape a = 1 / q^2.
// It is normal at q = 0.

// The log density at 0: the normal's, less the error of Stirling's formula at a.
real gen_gamma_log_peak(real q) {
  real q2 = square(q);
  real result;
  if (q2 < 1.0 / 12) {
    result = -log(2 * pi()) / 2
    - q2 * polynomial(square(q2), {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360});
  } else {
    result = (0.5 - 1 / q2) * log(q2) - 1 / q2 - lgamma(1 / q2);
  }
  return result;
}

// The log density is its peak less z^2 / 2 times this function of w = q * z.
real gen_gamma_bend(real w) {
  real result;
  if (abs(w) < 0.1) {
    result = polynomial(w, gen_gamma_bend_series(10));
  } else {
    result = 2 * (expm1(w) - w) / square(w);
  }
  return result;
}

array[] real gen_gamma_bend_series(int K) {
  array[K] real c = rep_array(1.0, K);
  for (k in 2:K) {
    c[k] = c[k - 1] / (k + 1);
  }
  return c;
}

real gen_gamma_log_pdf(real z, real q) {
  real result = negative_infinity();
  if (q * z < 690) {  // an exp that overflowed would turn the gradient of an interval into NaN
    result = gen_gamma_log_peak(q) - square(z) / 2 * gen_gamma_bend(q * z);
  }
  return result;
}

// Temme's expansion, for a > 12 and |q * z| < 1. With t = z * sqrt(bend), the upper tail is the
// normal's at t, plus the normal density at t times a power series in q * t. These are its coefficients.
array[] real gen_gamma_temme_series(real q) {
  // The power series of eta / u, where eta^2 / 2 = u - log(1 + u), after its leading 1.
  array[25] real c = {
    -0.3333333333333333, 0.08333333333333333, -0.01481481481481481, 0.00115740740740741,
    3.5273368606702e-4, -1.7875514403292e-4, 3.919263178522e-5, -2.18544851068e-6, -1.85406221072e-6,
    8.296711341e-7, -1.7665952737e-7, 6.70785354e-9, 1.026180978e-8, -4.38203602e-9, 9.1476996e-10,
    -2.551419e-11, -5.830772e-11, 2.436195e-11, -5.02767e-12, 1.1004e-13, 3.3718e-13, -1.3924e-13,
    2.853e-14, -5.14e-16, -1.98e-15
  };
  real q2 = square(q);
  for (k in 1:23) {
    c[24 - k] += (25 - k) * q2 * c[26 - k];
  }
  return to_array_1d(to_vector(c) * (q / (1 + q2 * c[2])));
}

real gen_gamma_log_sf(real z, real q) {
  real w = q * z;
  real result;
  if (square(q) < 1.0 / 12 && abs(w) < 1) {
    real t = z * sqrt(gen_gamma_bend(w));
    real normal_part = normal_log_sf(t);
    real hazard = exp(-square(t) / 2 - normal_part) / sqrt(2 * pi());
    result = normal_part + log1p(hazard * polynomial(q * t, gen_gamma_temme_series(q)));
  } else if (w >= 690) {
    result = q > 0 ? negative_infinity() : 0;
  } else {
    result = gamma_log_tail(exp(w) / square(q), inv_square(q), gen_gamma_log_pdf(z, q) - log(abs(q)), q > 0);
  }
  return result;
}

real gen_gamma_log_cdf(real z, real q) {
  return gen_gamma_log_sf(-z, -q);
}

// The range of z over which gen_gamma_bulk_mass is accurate.
array[] real gen_gamma_bulk(real q) {
  array[2] real edges = {-3.4, 3.4};
  if (square(q) >= 1.0 / 12) {
    edges = sort_asc({-(3 * abs(q) + 7 * square(q)) / q, log1p(3 * abs(q) + 2 * square(q)) / q});
  }
  return edges;
}

array[] real gen_gamma_bulk_series(real q) {
  if (square(q) < 1.0 / 12) {
    return gen_gamma_temme_series(q);
  }
  real largest = 1 + 3 * abs(q) + 2 * square(q);  // of exp(q * z) within the bulk
  real q2 = square(q);
  real term = 1;
  array[100] real c;
  int K = 1;
  c[1] = q * exp(gen_gamma_log_peak(q));
  while (term > 1e-13) {
    real divisor = 1 + K * q2;
    c[K + 1] = c[K] / divisor;
    term *= largest / divisor;
    K += 1;
  }
  return c[1:K];
}
