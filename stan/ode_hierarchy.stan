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

real log_priors(array[] real x, data array[,] real bounds, data array[] row_vector prior) {
  real total = 0;
  for (i in 1:size(x)) {
    total += bounded_log_prior(x[i], bounds[i], prior[i]);
  }
  return total;
}

// The priors of the unpooled parameters, which come after those of the population's.
real unpooled_log_priors(
  array[,] real eta, array[] int unpooled, data array[,] real bounds, data array[] row_vector prior
) {
  int before = size(prior) - size(unpooled);
  real total = 0;
  for (i in 1:size(unpooled)) {
    for (u in 1:size(eta)) {
      total += bounded_log_prior(eta[u, unpooled[i]], bounds[before + i], prior[before + i]);
    }
  }
  return total;
}

// LKJ, as independent beta distributions of the partial correlations, which end the population's vector.
real correlations_log_prior(array[] real population, data array[] real pair_shape) {
  real total = 0;
  for (i in 1:size(pair_shape)) {
    total -= 2 * pair_shape[i] * log(cosh(population[size(population) - size(pair_shape) + i]));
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

// Each unit's eta before any effects.
array[,] real unit_means(
  array[] real population, data array[,] real covariates, array[] int owner, data array[,] real offset_eta
) {
  array[size(offset_eta), size(offset_eta[1])] real means;
  for (u in 1:size(means)) {
    for (k in 1:size(means[u])) {
      means[u, k] = offset_eta[u, k];
    }
    for (c in 1:size(owner)) {
      means[u, owner[c]] += covariates[u, c] * population[c];
    }
  }
  return means;
}

// The Cholesky factor of independent effects' covariance, whose n log sds follow position `before`.
matrix diagonal_root(array[] real population, int before, int n, int width) {
  matrix[width, width] root;
  for (r in 1:width) {
    for (c in 1:width) {
      root[r, c] = r != c || r > n ? 0 : exp(population[before + r]);
    }
  }
  return root;
}

// The last parameters are unpooled: they have no estimated sd, and are only rescaled for the sampler.
matrix with_unpooled(matrix pooled, data array[] real scales) {
  int n = rows(pooled) - size(scales);
  matrix[rows(pooled), rows(pooled)] root = pooled;
  for (i in 1:size(scales)) {
    root[n + i, n + i] = scales[i];
  }
  return root;
}

// Partial correlations end the population's vector. Pairs come in the order of their second member.
matrix with_correlations(matrix independent, array[] real population, array[,] int pair) {
  matrix[rows(independent), rows(independent)] root = independent;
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
