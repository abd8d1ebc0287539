// One unit's states at its sorted times, by one run of the solver.
array[,] real unit_states(
  array[] real theta, data array[] real constants, data real t0, data array[] real times,
  array[] int positive, data array[] real solver
) {
  array[size(positive)] real initial = initial_states(theta, constants);
  array[size(positive)] int scale = state_scales(initial, positive);
  vector[size(positive)] y = solver_variables(initial, scale);
  array[size(times), size(positive)] real x;
  int at_start = 0;
  while (at_start < size(times) && times[at_start + 1] <= t0 + time_slack(t0, t0)) {
    at_start += 1;
    x[at_start] = state_values(y, scale);
  }
  if (at_start < size(times)) {
    array[size(times) - at_start] vector[size(positive)] solved = advance(
      y, t0, times[at_start + 1:size(times)], scale, theta, constants, solver
    );
    for (i in 1:size(solved)) {
      x[at_start + i] = state_values(solved[i], scale);
    }
  }
  return x;
}
