// Effects with independent normal priors, from z. A pilot fit describes their likelihood as
// exp(h' u - u' diag(H) u / 2), and z is the distance from the posterior that this implies. So z is
// nearly standard normal whatever the prior's scale is, and there is no funnel. The Jacobian is exact:
// a rough pilot changes only the speed. With H and h zero, this is the non-centred form.
// What is added to the density is the effects' prior together with that Jacobian.
vector independent_effects_jacobian(vector z, vector prior_precision, data vector H, vector h) {
  vector[rows(z)] variance = inv(H + prior_precision);
  vector[rows(z)] u = h .* variance + z .* sqrt(variance);
  jacobian += 0.5 * (sum(log(prior_precision .* variance)) - dot_product(prior_precision, square(u)));
  return u;
}
