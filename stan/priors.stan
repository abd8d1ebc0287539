// Defined first, so that stanc does not paste log_prior into every caller, which slows the compile.
real log_priors(vector x, data array[] row_vector priors) {
  real lp = 0;
  for (k in 1:size(priors)) {
    lp += log_prior(x[k], priors[k]);
  }
  return lp;
}

// A prior's log density, up to a constant. Its kind and numbers are data, so
// changing a prior needs no compile: prior = [kind, a, b, nu].
real log_prior(real x, data row_vector prior) {
  real lp = 0;  // kind 0 is flat
  if (prior[1] == 1) {  // normal(a, b)
    lp = -0.5 * square((x - prior[2]) / prior[3]);
  } else if (prior[1] == 2) {  // student_t(nu, a, b)
    lp = -0.5 * (prior[4] + 1) * log1p(square((x - prior[2]) / prior[3]) / prior[4]);
  } else if (prior[1] == 3) {  // lognormal(a, b)
    lp = -0.5 * square((log(x) - prior[2]) / prior[3]) - log(x);
  } else if (prior[1] == 4) {  // gamma(a, b); gamma(0, 0) is flat on log x
    lp = (prior[2] - 1) * log(x) - prior[3] * x;
  } else if (prior[1] == 5) {  // beta(a, b)
    lp = (prior[2] - 1) * log(x) + (prior[3] - 1) * log1m(x);
  }
  return lp;
}
