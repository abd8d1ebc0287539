// Minus a weighted sum of check losses, each averaged over a logistic value about a centre.
// z is (mu - centre) / width, and the weight includes the width. Written in |z| nothing overflows.
real smooth_check_sum(vector z, data vector weight, data real tau) {
  vector[rows(weight)] distance = abs(z);
  return (tau - 0.5) * dot_product(weight, z) - 0.5 * dot_product(weight, distance)
  - dot_product(weight, log(1 + exp(-distance)));
}
