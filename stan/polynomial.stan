// c[1] + c[2] * x + c[3] * x^2 + ..., for one x and for each of a vector.
real polynomial(real x, array[] real c) {
  real total = 0;
  for (coefficient in reverse(c)) {
    total = fma(total, x, coefficient);
  }
  return total;
}

vector polynomials(vector x, array[] real c) {
  int K = size(c);
  vector[rows(x)] total = c[K] * x + c[K - 1];
  for (k in 2:(K - 1)) {
    total = fma(total, x, c[K - k]);
  }
  return total;
}
