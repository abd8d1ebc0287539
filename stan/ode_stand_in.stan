// The value of every unit's polynomials, end to end. Unit u has those from first[u] to first[u + 1] - 1.
// Their terms are 1, then the transformed and standardised inputs x, and then each the product of two earlier terms.
// A wall keeps the sampler near the points that they were fitted to, which have dot_self(x) <= reach.
vector polynomials_lp(
  array[,] real eta, array[] int inputs, data array[,] real power, data array[] matrix standardise,
  data array[] real reach, array[,,] int factors, array[] int n_terms, array[] int first, data matrix coefficients
) {
  int n = size(inputs);
  vector[cols(coefficients)] values;
  vector[n + 1] own = rep_vector(1, n + 1);
  row_vector[rows(coefficients)] terms = rep_row_vector(1, rows(coefficients));
  for (u in 1:size(eta)) {
    for (i in 1:n) {
      own[i] = power[u, i] == 0 ? eta[u, inputs[i]] : exp(power[u, i] * eta[u, inputs[i]]);
    }
    terms[2:n + 1] = (standardise[u] * own)';
    for (i in n + 2:n_terms[u]) {
      terms[i] = terms[factors[u, 1, i]] * terms[factors[u, 2, i]];
    }
    real square_x = dot_self(terms[2:n + 1]);
    if (square_x > reach[u]) {
      target += -square(square_x - reach[u]) / (8 * reach[u]);
    }
    values[first[u]:first[u + 1] - 1]
    = (terms[1:n_terms[u]] * coefficients[1:n_terms[u], first[u]:first[u + 1] - 1])';
  }
  return values;
}

// A family parameter's link in each row: the parameter `source` of the unit `at`, or else the polynomial `at`.
vector row_values(array[,] real eta, vector polynomials, int source, array[] int at) {
  vector[size(at)] values;
  for (n in 1:size(at)) {
    values[n] = source ? eta[at[n], source] : polynomials[at[n]];
  }
  return values;
}
