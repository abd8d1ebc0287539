// Student's t error.
real student_t_log_peak(real nu) {
  return -lbeta(nu / 2, 0.5) - log(nu) / 2;
}

real student_t_log_pdf(real z, real nu) {
  return student_t_log_peak(nu) - (nu + 1) / 2 * log1p(square(z) / nu);
}

real student_t_log_sf(real z, real nu) {
  real z2 = square(z);
  real result;
  if (z2 < fmin(9, nu)) {
    real u = z2 / (nu + z2);
    real term = 1;
    real total = 1;
    int k = 1;
    while (term > 1e-16) {
      term *= u * (nu + (2 * k - 1)) / (2 * k + 1);
      total += term;
      k += 1;
    }
    result = log(0.5 - z * exp(student_t_log_pdf(z, nu)) * total);
  } else {
    real fraction = 1;
    for (j in 1:45) {
      int k = 46 - j;
      fraction = 1 + k * (nu + k - 1) / ((nu + 2 * k - 2) * (nu + 2 * k)) * nu / z2 / fraction;
    }
    real tail = student_t_log_pdf(z, nu) + log((1 / abs(z) + abs(z) / nu) / fraction);
    result = z > 0 ? tail : log1m_exp(tail);
  }
  return result;
}

real student_t_log_cdf(real z, real nu) {
  return student_t_log_sf(-z, nu);
}

real student_t_sum_log_pdf(vector z, data vector weight, real nu) {
  return sum(weight) * student_t_log_peak(nu) - (nu + 1) / 2 * dot_product(weight, log1p(square(z) / nu));
}

real student_t_sum_log_sf(vector z, data vector weight, real nu) {
  return student_t_loop_log_sf(z, weight, nu);
}

real student_t_sum_log_cdf(vector z, data vector weight, real nu) {
  return student_t_sum_log_sf(-z, weight, nu);
}

real student_t_sum_log_interval(vector z_lower, vector z_upper, data vector weight, real nu) {
  return student_t_loop_log_interval(z_lower, z_upper, weight, nu);
}
