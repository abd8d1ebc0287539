// The matrices here are tiny. As arrays they compile several times faster than Stan's own.

// An unconstrained value in the user's units. bounds = {kind, lower, upper}, and the kind says which
// of them hold: 0 neither, 1 the lower, 2 the upper, 3 both.
real natural_value(real eta, data array[] real bounds) {
  if (bounds[1] == 3) {
    return bounds[2] + (bounds[3] - bounds[2]) * inv_logit(eta);
  }
  return bounds[1] == 1 ? bounds[2] + exp(eta) : bounds[1] == 2 ? bounds[3] - exp(-eta) : eta;
}

array[] real natural_values(array[] real eta, data array[,] real bounds) {
  array[size(eta)] real theta;
  for (k in 1:size(eta)) {
    theta[k] = natural_value(eta[k], bounds[k]);
  }
  return theta;
}

// A prior on the value in the user's units, with the Jacobian that makes it a density of eta.
real bounded_log_prior(real eta, data array[] real bounds, data row_vector prior) {
  return log_prior(natural_value(eta, bounds), prior)
    + (bounds[1] == 1 ? eta : bounds[1] == 2 ? -eta : bounds[1] == 3 ? eta - 2 * log1p_exp(eta) : 0);
}

// The priors of the population's parameters, and then of the unpooled ones.
real log_priors(
  array[] real population, array[,] real eta, array[] int unpooled, data array[,] real prior_map,
  data array[,] real bounds, data array[] row_vector prior, data array[] real pair_shape
) {
  int n = size(prior_map);
  array[n] real subject = times_vector(prior_map, population);
  real total = 0;
  for (i in 1:n) {
    total += bounded_log_prior(subject[i], bounds[i], prior[i]);
  }
  for (i in 1:size(unpooled)) {
    for (u in 1:size(eta)) {
      total += bounded_log_prior(eta[u, unpooled[i]], bounds[n + i], prior[n + i]);
    }
  }
  for (i in 1:size(pair_shape)) {  // LKJ, as independent beta distributions of the partial correlations
    total -= 2 * pair_shape[i] * log(cosh(population[n + i]));
  }
  return total;
}

// A x
array[] real times_vector(array[,] real A, array[] real x) {
  array[size(A)] real result;
  for (i in 1:size(A)) {
    result[i] = dot_product(A[i], x);
  }
  return result;
}

// a + scale b
array[] real add_scaled(array[] real a, real scale, array[] real b) {
  array[size(a)] real result;
  for (i in 1:size(a)) {
    result[i] = a[i] + scale * b[i];
  }
  return result;
}

// L^-1 b, for a lower triangular L.
array[] real solve_lower(array[,] real L, array[] real b) {
  array[size(b)] real x = b;
  for (i in 1:size(b)) {
    for (j in 1:i - 1) {
      x[i] -= L[i, j] * x[j];
    }
    x[i] /= L[i, i];
  }
  return x;
}

// L, such that L L' = I + D H D' is the precision of the standard effects given the data.
array[,] real precision_root(array[,] real D, array[,] real H) {
  array[size(D), size(D)] real L;
  for (j in 1:size(D)) {
    array[size(H)] real HD = times_vector(H, D[j]);
    for (i in j:size(D)) {
      real cell = dot_product(D[i], HD);
      for (k in 1:j - 1) {
        cell -= L[i, k] * L[j, k];
      }
      L[i, j] = i == j ? sqrt(1 + cell) : cell / L[j, j];
    }
  }
  return L;
}

// D, such that D' times standard normals are effects on the parameters `at`, with these sds and partial
// correlations. Pairs come in the order of their second member.
array[,] real effect_scales(int n, array[] int at, array[] real sds, array[,] int pair, array[] real partial) {
  array[size(at), n] real D;
  for (r in 1:size(at)) {
    for (k in 1:n) {
      D[r, k] = k == at[r] ? sds[r] : 0;
    }
  }
  for (i in 1:size(partial)) {
    int r = pair[i, 1];
    D[pair[i, 2], at[r]] = D[r, at[r]] * tanh(partial[i]);
    D[r, at[r]] /= cosh(partial[i]);
  }
  return D;
}

// Each mean plus its effects D' u; and the log density of z when the first n_pooled of u are standard
// normal. Whitened, u is its approximate posterior mean plus L'^-1 z. Then z is nearly standard normal
// whatever the population's parameters are, and there is no funnel.
tuple(array[,] real, real) add_effects(
  array[,] real means, array[,] real z, array[,] real D, array[] int at, int n_pooled,
  array[,,] real H, array[,] real h, int form
) {
  int n = size(D);
  array[size(means), size(means[1])] real result = means;
  real log_density = 0;
  for (g in 1:(n > 0) * size(means)) {
    array[n] real u = z[g];  // non-centred
    if (form == 0) {
      array[n, n] real L = precision_root(D, H[g]);
      u = add_scaled(u, 1.0, solve_lower(L, times_vector(D, add_scaled(h[g], -1.0, times_vector(H[g], means[g])))));
      for (back in 1:n) {
        int i = n + 1 - back;
        for (j in i + 1:n) {
          u[i] -= L[j, i] * u[j];
        }
        u[i] /= L[i, i];
        log_density -= log(L[i, i]);
      }
    }
    for (i in 1:n) {
      if (form == 2) {  // centred: z is the value itself
        u[i] = (z[g, i] - result[g, at[i]]) / D[i, at[i]];
        log_density -= log(D[i, at[i]]);
      }
      if (i <= n_pooled) {
        log_density -= 0.5 * square(u[i]);
      }
      for (r in i:n) {
        result[g, at[r]] += D[i, at[r]] * u[i];
      }
    }
  }
  return (result, log_density);
}

// The same for groups, whose approximate likelihood is their units' with the units' effects integrated out.
tuple(array[,] real, real) group_effects(
  array[,] real z, array[,] real D_group, array[] int at, array[] int group,
  array[,] real means, array[,] real D, data array[,,] real H, data array[,] real h, int form
) {
  int n = size(means[1]);
  array[size(z), n] real zeros = rep_array(0.0, size(z), n);
  array[size(z), n] real h_group = zeros;
  array[size(z), n, n] real H_group = rep_array(0.0, size(z), n, n);
  for (u in 1:size(H)) {
    array[size(D), size(D)] real L = precision_root(D, H[u]);
    array[n] real slope = add_scaled(h[u], -1.0, times_vector(H[u], means[u]));
    array[n, size(D)] real A;
    for (k in 1:n) {
      A[k] = solve_lower(L, times_vector(D, H[u, k]));
    }
    slope = add_scaled(slope, -1.0, times_vector(A, solve_lower(L, times_vector(D, slope))));
    h_group[group[u]] = add_scaled(h_group[group[u]], 1.0, slope);
    for (k in 1:n) {
      H_group[group[u], k] = add_scaled(H_group[group[u], k], 1.0, add_scaled(H[u, k], -1.0, times_vector(A, A[k])));
    }
  }
  return add_effects(zeros, z, D_group, at, size(at), H_group, h_group, form);
}

// The units' eta, the groups' effects, and the log density of unit_z and group_z.
tuple(array[,] real, array[,] real, real) hierarchy(
  array[] real population, array[,] real group_z, array[,] real unit_z, int n_parameters,
  data array[,] real X, array[] int owner, array[] int varying, data array[,] real unpooled,
  array[,] int pair, array[] int grouped, array[] int group, data array[,,] real H, data array[,] real h, int form
) {
  int n_random = size(varying) - size(unpooled);
  int first_group_sd = size(owner) + n_random + 1;
  int first_pair = first_group_sd + size(grouped);
  array[size(varying)] real sds;
  array[size(grouped)] real group_sds;
  array[size(X), n_parameters] real means = rep_array(0.0, size(X), n_parameters);
  for (r in 1:size(varying)) {
    sds[r] = r <= n_random ? exp(population[size(owner) + r]) : unpooled[r - n_random, 2];
  }
  for (r in 1:size(grouped)) {
    group_sds[r] = exp(population[first_group_sd + r - 1]);
  }
  for (u in 1:size(X)) {
    for (c in 1:size(owner)) {
      means[u, owner[c]] += X[u, c] * population[c];
    }
    for (i in 1:size(unpooled)) {
      means[u, varying[n_random + i]] = unpooled[i, 1];
    }
  }
  array[size(varying), n_parameters] real D = effect_scales(
    n_parameters, varying, sds, pair, population[first_pair:size(population)]
  );
  tuple(array[size(group_z), n_parameters] real, real) groups;
  groups.2 = 0;
  if (size(group_z)) {
    groups = group_effects(
      group_z, effect_scales(n_parameters, grouped, group_sds, pair, population[1:0]), grouped, group,
      means, D, H, h, form
    );
    for (u in 1:size(X)) {
      means[u] = add_scaled(means[u], 1.0, groups.1[group[u]]);
    }
  }
  tuple(array[size(X), n_parameters] real, real) units = add_effects(means, unit_z, D, varying, n_random, H, h, form);
  return (units.1, groups.1, units.2 + groups.2);
}
