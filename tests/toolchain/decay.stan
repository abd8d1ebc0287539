// Calls both of Stan's ODE libraries, which the usual prelude leaves out.
functions {
  vector decay(real t, vector y, real rate) {
    return -rate * y;
  }
}
parameters {
  real<lower=0> rate;
}
transformed parameters {
  vector[9] stiff = ode_bdf(decay, linspaced_vector(9, 1, 9), 0, {1.0}, rate)[1];
  vector[9] plain = ode_rk45(decay, linspaced_vector(9, 1, 9), 0, {1.0}, rate)[1];
}
model {
  rate ~ lognormal(0, 0.3);
  target += -(sum(stiff) + sum(plain)) / 45;
}
