// How many of the sorted times come before a record at the time t.
int rows_before(data array[] real times, real t, data real t0) {
  int count = 0;
  while (count < size(times) && times[count + 1] <= t + time_slack(t, t0)) {
    count += 1;
  }
  return count;
}

// The states at t with the equations switched off since `from`, so that only doses have changed them.
// With `boluses` 0, only infusions have.
array[] real unsolved_states(
  array[] real initial, real from, real t, array[,] real doses, array[] int state, int boluses, data real t0
) {
  array[size(initial)] real x = initial;
  for (d in 1:size(doses)) {
    if (state[d] && doses[d, 3] > 0) {
      x[state[d]] += doses[d, 2] / doses[d, 3] * fdim(fmin(t, doses[d, 1] + doses[d, 3]), fmax(from, doses[d, 1]));
    } else if (state[d] && boluses && doses[d, 1] + time_slack(doses[d, 1], t0) < t) {
      x[state[d]] += doses[d, 2];
    }
  }
  return x;
}

// As through_doses, but the equations hold only from the unit's start. Until then doses add up, which
// keeps the states continuous in the start.
array[,] real through_start(
  array[] real initial, array[] int scale, real from, data array[] real times, array[,] real doses,
  array[] int state, array[] real theta, data array[] real constants, data real t0, data array[] real solver
) {
  real start = start_time(theta, constants)[1];
  if (is_nan(start) || is_inf(start)) {
    reject("t0 is not a finite number.");
  }
  start = start < from ? from : start;
  array[size(times), size(initial)] real x = through_doses(
    unsolved_states(initial, from, start, doses, state, 0, t0), scale, start, times, doses, state,
    theta, constants, t0, solver
  );
  for (i in 1:rows_before(times, start, t0)) {
    x[i] = unsolved_states(initial, from, times[i], doses, state, 1, t0);
  }
  return x;
}

// The states in one period, whose records are `events`. Any period but the first opens with a reset.
array[,] real period_states(
  array[] real initial, data array[] real times, array[,] real doses, data array[,] real events,
  array[] int state, array[] real theta, data array[] real constants, data real t0, array[] int positive,
  data array[] real solver
) {
  int reset = size(events) && events[1, 7] == 1;
  real from = reset ? events[1, 1] : t0;  // not start
  real from = reset ? events[1, 1] : negative_infinity();  // start
  for (d in 1:size(doses)) {
    if (state[d] && doses[d, 1] < from - time_slack(events[d, 1], t0)) {
      reject("A lag puts a dose before the reset that it follows.");
    }
  }
  array[size(times), size(initial)] real x;
  if (reset && events[1, 6] == 1) {  // steady
    x = from_steady_state(initial, times, events[1], doses[1], state[1], doses, state, theta, constants, t0, positive, solver);  // steady
  } else {  // steady
    x = through_doses(initial, state_scales(initial, positive), from, times, doses, state, theta, constants, t0, solver);  // not start
    x = through_start(initial, state_scales(initial, positive), from, times, doses, state, theta, constants, t0, solver);  // start
  }  // steady
  x = with_added_regimens(x, times, doses, events, state, theta, constants, t0, positive, solver);  // steady
  return x;
}

// A reset ends a period, and with it all that is left of the period's doses.
array[,] real through_periods(
  array[] real initial, data array[] real times, array[,] real doses, data array[,] real events,
  array[] int state, array[] real theta, data array[] real constants, data real t0, array[] int positive,
  data array[] real solver
) {
  array[size(times), size(initial)] real x;
  int first = 1;
  int done = 0;
  for (last in 0:size(events)) {
    if (last == size(events) || events[last + 1, 7] == 1) {
      int until_row = last == size(events) ? size(times) : rows_before(times, events[last + 1, 1], t0);
      if (until_row > done) {
        x[done + 1:until_row] = period_states(
          initial, times[done + 1:until_row], doses[first:last], events[first:last], state[first:last],
          theta, constants, t0, positive, solver
        );
      }
      done = until_row;
      first = last + 1;
    }
  }
  return x;
}
