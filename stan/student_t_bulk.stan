// The range of z over which student_t_bulk_mass is accurate.
array[] real student_t_bulk(real nu) {
  real edge = sqrt(nu * expm1(fmin(2, 12 / nu)));
  return {-edge, edge};
}

// The CDF on a whole vector. With s = log(1 + z^2 / nu), the mass between 0 and z is
// sqrt(nu * s) * exp(-nu * s / 2) times a power series in s that all rows share.
vector student_t_bulk_mass(vector z, real nu) {
  // The power series of sqrt(s / (1 - exp(-s))).
  array[24] real g = {
    1, 0.25, 0.0104166666666667, -0.00260416666666667, -9.765625e-5, 5.1540798611111e-5,
    1.27560247189e-6, -1.11009708788e-6, -1.9670584004e-8, 2.48363198847e-8, 3.396661996e-10,
    -5.6900718339e-10, -6.33723016e-12, 1.325131516e-11, 1.2468359e-13, -3.12299938e-13, -2.546989e-15,
    7.426702e-15, 5.34889e-17, -1.77858e-16, -1.1474e-18, 4.2835e-18, 2.503e-20, -1.036e-19
  };
  // The series is taken in nu * s, so that its coefficients cannot overflow.
  array[34] real c;
  real peak = exp(student_t_log_peak(nu));
  real power = peak;
  c[1] = peak;
  for (k in 2:34) {
    power /= nu;
    c[k] = (c[k - 1] + (k <= 24 ? g[k] : 0) * power) / (2 * k - 1);
  }
  vector[rows(z)] z2 = square(z) + 1e-100;  // avoids 0 / 0
  vector[rows(z)] t2 = nu * log1p(z2 * inv(nu));
  vector[rows(z)] series = polynomials(t2, c);
  return fma(z .* sqrt(t2 ./ z2), exp(-0.5 * t2) .* series, 0.5);
}
