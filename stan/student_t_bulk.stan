// The CDF on a whole vector. With s = log(1 + z^2 / nu), the mass between 0 and z is
// sqrt(nu * s) * exp(-nu * s / 2) times a power series in nu * s that all rows share.
vector student_t_bulk_mass(vector z, real nu) {
  array[34] real c = student_t_bulk_series(nu);
  vector[rows(z)] z2 = square(z) + 1e-100;  // avoids 0 / 0
  vector[rows(z)] t2 = nu * log1p(z2 * inv(nu));
  vector[rows(z)] series = polynomials(t2, c);
  return fma(z .* sqrt(t2 ./ z2), exp(-0.5 * t2) .* series, 0.5);
}

real student_t_sum_log_pdf(vector z, data vector weight, real nu) {
  vector[rows(weight)] r = square(z) * inv(nu);
  real spread;
  if (nu < 1000) {
    spread = dot_product(weight, log(1 + r));  // quicker than log1p
  } else {
    spread = dot_product(weight, log1p(r));
  }
  return sum(weight) * student_t_log_peak(nu) - (nu + 1) / 2 * spread;
}
