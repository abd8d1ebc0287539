// Random effects u, from parameters z that are easy to sample. A pilot fit describes a group's likelihood
// as exp(h' u - u' H u / 2). With P the prior precision and L L' = H + P, the effects are
// (H + P)^-1 h + L'^-1 z, so z is nearly standard normal whatever the prior's scale is, and there is no
// funnel. The Jacobian is exact, so a rough pilot changes only the speed. With H and h zero, this is the
// non-centred form. Here each group has one effect.
vector independent_effects_jacobian(vector z, vector prior_precision, data vector H, vector h) {
  vector[rows(z)] variance = inv(H + prior_precision);
  jacobian += 0.5 * sum(log(variance));
  return h .* variance + z .* sqrt(variance);
}

// Q correlated effects for each of J groups, with prior covariance root * root', from parameters z that
// are nearly standard normal if a group's likelihood is near exp(h' u - u' H u / 2). The vectors hold
// every group's first effect, then every group's second, and so on. Each step runs on all groups at once.
vector correlated_effects_jacobian(vector z, matrix root, data array[,] vector H, vector h) {
  int Q = rows(root);
  int J = rows(z) %/% max(Q, 1);
  array[Q, Q] real P = precision_of(root);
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
    jacobian += -sum(log(L[c, c]));
    effects[(c - 1) * J + 1:c * J] = u[c];
  }
  return effects;
}

// The first Q effects of each of J groups, laid out as above, are normal with covariance root * root'.
real correlated_normal_lpdf(vector effects, matrix root, int Q, int J) {
  array[rows(root), rows(root)] real P = precision_of(root);
  array[Q] vector[J] u;
  real total = 0;
  for (c in 1:Q) {
    u[c] = segment(effects, (c - 1) * J + 1, J);
    for (r in 1:c) {
      total -= (r == c ? 0.5 : 1.0) * P[r, c] * dot_product(u[r], u[c]);
    }
    total -= J * log(root[c, c]);
  }
  return total;
}

// The inverse of root * root'. On matrices this small, loops do as well as chol2inv and compile faster.
array[,] real precision_of(matrix root) {
  int Q = rows(root);
  array[Q, Q] real inverse;  // of root, transposed
  array[Q, Q] real P;
  for (c in 1:Q) {
    for (r in 1:Q) {
      real rest = r == c;
      for (k in c:r - 1) {
        rest -= root[r, k] * inverse[c, k];
      }
      inverse[c, r] = rest / root[r, r];
    }
    for (r in 1:c) {
      P[r, c] = dot_product(inverse[r], inverse[c]);
      P[c, r] = P[r, c];
    }
  }
  return P;
}
