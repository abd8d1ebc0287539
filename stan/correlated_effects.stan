// Q correlated effects for each of J groups, with prior covariance root * root'. A pilot fit describes a
// group's likelihood as exp(h' u - u' H u / 2). With P the prior precision and L L' = H + P, the effects
// are (H + P)^-1 h + L'^-1 z, so z is nearly standard normal. Each step runs on all groups at once.
vector correlated_effects_jacobian(vector z, matrix root, data array[,] vector H, vector h) {
  int Q = rows(root);
  int J = rows(z) %/% Q;
  matrix[Q, Q] P = chol2inv(root);
  array[Q, Q] vector[J] L;
  array[Q] vector[J] u;
  vector[Q * J] effects;
  for (c in 1:Q) {
    u[c] = segment(h, (c - 1) * J + 1, J);
    for (r in c:Q) {
      vector[J] rest = H[r, c] + P[r, c];
      for (k in 1:c - 1) {
        rest -= L[r, k] .* L[c, k];
      }
      if (r == c) {
        L[c, c] = sqrt(rest);
      } else {
        L[r, c] = rest ./ L[c, c];
      }
    }
    for (k in 1:c - 1) {
      u[c] -= L[c, k] .* u[k];
    }
    u[c] = u[c] ./ L[c, c];
  }
  for (back in 1:Q) {
    int c = Q + 1 - back;
    u[c] += segment(z, (c - 1) * J + 1, J);
    for (r in c + 1:Q) {
      u[c] -= L[r, c] .* u[r];
    }
    u[c] = u[c] ./ L[c, c];
    for (r in c:Q) {
      jacobian += (r == c ? -0.5 : -1.0) * P[r, c] * dot_product(u[r], u[c]);
    }
    jacobian += -J * log(root[c, c]) - sum(log(L[c, c]));
    effects[(c - 1) * J + 1:c * J] = u[c];
  }
  return effects;
}
