// c[1] + c[2] * x + c[3] * x^2 + ...
real polynomial(real x, vector c) {
  real total = c[rows(c)];
  for (k in 1:(rows(c) - 1)) {
    total = fma(total, x, c[rows(c) - k]);
  }
  return total;
}
