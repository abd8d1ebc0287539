// The log-likelihood of the units from first_unit to last_unit: one task for a thread.
real units_log_lik(
  array[,] real eta, int first_unit, int last_unit, data array[,] real bounds, data array[,] real constants,
  data real t0, array[] int first_row, data array[] real time,
  array[,] int code, data array[,] real y, data array[,] real y_upper,
  array[] int first_event, data array[,] real events, array[] int event_state,
  array[] int positive, data array[] real solver
) {
  real total = 0;
  for (u in first_unit:last_unit) {
    int first = first_row[u];
    int last = first_row[u + 1] - 1;
    array[size(bounds)] real theta = natural_values(eta[u - first_unit + 1], bounds);
    array[last - first + 1, size(positive)] real x = unit_states(
      theta, constants[u], t0, time[first:last], events[first_event[u]:first_event[u + 1] - 1],
      event_state[first_event[u]:first_event[u + 1] - 1], positive, solver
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
