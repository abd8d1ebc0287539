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

// Each unit's eta before any effects. An unpooled parameter has no coefficients, and takes its guess.
array[,] real unit_means(
  array[] real population, data array[,] real covariates, array[] int owner, data array[] real unpooled_guess
) {
  array[size(covariates), size(unpooled_guess)] real means;
  for (u in 1:size(covariates)) {
    for (k in 1:size(unpooled_guess)) {
      means[u, k] = unpooled_guess[k];
    }
    for (c in 1:size(owner)) {
      means[u, owner[c]] += covariates[u, c] * population[c];
    }
  }
  return means;
}

// The Cholesky factor of the effects' covariance. The first n log sds follow position `before` in the
// population's vector, and the partial correlations end it. Pairs come in the order of their second member.
matrix covariance_root(array[] real population, int before, int n, data array[] real fixed_sds, array[,] int pair) {
  matrix[n + size(fixed_sds), n + size(fixed_sds)] root;
  for (r in 1:rows(root)) {
    for (c in 1:rows(root)) {
      root[r, c] = r != c ? 0 : r <= n ? exp(population[before + r]) : fixed_sds[r - n];
    }
  }
  for (i in 1:size(pair)) {
    real partial = population[size(population) - size(pair) + i];
    int r = pair[i, 1];
    root[r, pair[i, 2]] = root[r, r] * tanh(partial);
    root[r, r] /= cosh(partial);
  }
  return root;
}

// The effects on the parameters `at`, of each unit or, if `group` is not empty, of each group of units.
// A pilot fit describes a unit's log-likelihood as h' eta - eta' H eta / 2, and `precision` sums H[at, at].
// With no H the form is centred: z is a group's effect itself, or a unit's eta.
vector effects_jacobian(
  array[,] real z, matrix root, array[,] real means, array[] int at, array[] int group,
  data array[,,] real H, data array[,] real h, data array[,] vector precision
) {
  int J = size(z);
  vector[size(at) * J] values;
  vector[size(at) * J] slope;
  for (c in 1:size(at)) {
    for (j in 1:J) {
      values[(c - 1) * J + j] = z[j, c] - (size(H) || size(group) ? 0 : means[j, at[c]]);
      slope[(c - 1) * J + j] = 0;
    }
    for (u in 1:size(H)) {
      slope[(c - 1) * J + (size(group) ? group[u] : u)] += h[u, at[c]] - dot_product(H[u, at[c]], means[u]);
    }
  }
  if (size(H)) {
    return correlated_effects_jacobian(values, root, precision, slope);
  }
  return values;
}

array[,] real with_effects(array[,] real means, vector effects, array[] int at, array[] int group) {
  array[size(means), size(means[1])] real eta = means;
  for (c in 1:size(at)) {
    for (u in 1:size(means)) {
      eta[u, at[c]] += effects[(c - 1) * (rows(effects) %/% size(at)) + (size(group) ? group[u] : u)];
    }
  }
  return eta;
}
