// The log-likelihood of the units from first_unit to last_unit: one task for a thread.
real units_log_lik(
  array[,] real eta, int first_unit, int last_unit,
  data array[,] real bounds, data array[,] real constants, data real t0, array[] int first_row,
  data array[] real time, array[,] int code, data array[,] real y, data array[,] real y_upper,
  array[] int first_event, data array[,] real events, array[] int event_state,  // doses
  array[] int positive, data array[] real solver
) {
  real total = 0;
  for (u in first_unit:last_unit) {
    int first = first_row[u];
    int last = first_row[u + 1] - 1;
    array[size(bounds)] real theta = natural_values(eta[u - first_unit + 1], bounds);
    array[last - first + 1, size(positive)] real x = unit_states(
      theta, constants[u], t0, time[first:last],
      events[first_event[u]:first_event[u + 1] - 1], event_state[first_event[u]:first_event[u + 1] - 1],  // doses
      positive, solver
    );
    for (o in 1:size(code)) {
      for (n in first:last) {
        if (code[o, n] != 2) {  // not missing
          total += outcome_log_lik(
            o, code[o, n], y[o, n], y_upper[o, n],
            family_parameters(o, time[n], x[n - first + 1], theta, constants[u])
          );
        }
      }
    }
  }
  return total;
}

// Each row's log-likelihood, family parameters, and states with derived quantities, in the user's order.
// Those that `keep` turns off are empty. `sizes` counts a row's family parameters and its quantities.
tuple(array[] real, array[,,] real, array[,] real) row_outputs(
  array[,] real eta, array[] int keep, array[] int sizes, array[] int position,
  data array[,] real bounds, data array[,] real constants, data real t0, array[] int first_row,
  data array[] real time, array[,] int code, data array[,] real y, data array[,] real y_upper,
  array[] int first_event, data array[,] real events, array[] int event_state,  // doses
  array[] int positive, data array[] real solver
) {
  array[keep[1] * size(code) * size(time)] real log_lik;
  array[size(code), size(time), keep[2]] real family;
  array[keep[3] * size(time), sizes[2]] real quantity;
  for (u in 1:(max(keep) > 0) * size(eta)) {
    int first = first_row[u];
    int last = first_row[u + 1] - 1;
    array[size(bounds)] real theta = natural_values(eta[u], bounds);
    array[last - first + 1, size(positive)] real x = unit_states(
      theta, constants[u], t0, time[first:last],
      events[first_event[u]:first_event[u + 1] - 1], event_state[first_event[u]:first_event[u + 1] - 1],  // doses
      positive, solver
    );
    for (n in first:last) {
      array[size(positive)] real states = x[n - first + 1];
      for (s in 1:size(states)) {  // a state held as a logarithm stops at exp(230)
        if (!(abs(states[s]) < (positive[s] ? exp(229) : positive_infinity()))) {
          reject("A state has grown without limit.");
        }
      }
      for (o in 1:size(code)) {
        array[sizes[1]] real p = family_parameters(o, time[n], states, theta, constants[u]);
        if (keep[1]) {
          log_lik[(o - 1) * size(time) + position[n]] = outcome_log_lik(o, code[o, n], y[o, n], y_upper[o, n], p);
        }
        for (j in 1:keep[2]) {
          family[o, position[n], j] = p[j];
        }
      }
      if (keep[3]) {
        quantity[position[n]] = append_array(states, derived_quantities(time[n], states, theta, constants[u]));
      }
    }
  }
  return (log_lik, family, quantity);
}
