// A state from the solver's variable. scale is 0 for any value, 1 for a logarithm, and 2 for a
// positive state that starts at 0. The limits keep a wild trial step finite.
real state_value(real y, int scale) {
  if (scale == 1) {
    return y < -230 ? exp(-230) : y > 230 ? exp(230) : exp(y);
  }
  return scale == 2 && y < 0 ? 0 : y;
}

// The slope of the solver's variable for the state x.
real state_slope(real ddt, real x, int scale) {
  return scale == 1 ? ddt / x : ddt;
}

// Times this close are the same time.
real time_slack(real t, data real t0) {
  return 1e-13 * (abs(t) + abs(t0)) + 1e-200;
}

array[] real state_values(vector y, array[] int scale) {
  array[size(scale)] real x;
  for (s in 1:size(scale)) {
    x[s] = state_value(y[s], scale[s]);
  }
  return x;
}

array[] int state_scales(array[] real initial, array[] int positive) {
  array[size(positive)] int scale;
  for (s in 1:size(positive)) {
    scale[s] = positive[s] ? 1 + (initial[s] <= 0) : 0;
  }
  return scale;
}

vector solver_variables(array[] real x, array[] int scale) {
  vector[size(scale)] y;
  for (s in 1:size(scale)) {
    y[s] = scale[s] == 1 ? log(x[s]) : x[s];
  }
  return y;
}
