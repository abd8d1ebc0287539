// log P(e > z) for a standard normal. erfc has an exact gradient but underflows near z = 37,
// so an asymptotic series takes over.
real normal_log_sf(real z) {
  real result;
  if (z < 35) {
    result = log(0.5 * erfc(z * sqrt(0.5)));
  } else {
    real r = inv_square(z);
    result = -0.5 * square(z) - log(z * sqrt(2 * pi())) + r * (-1 + r * (2.5 + r * (-37.0 / 3 + r * 88.25)));
  }
  return result;
}
