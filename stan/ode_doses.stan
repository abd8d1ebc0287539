// rate is empty if the unit has no infusion.
real rate_into_state(array[] real rate, int s) {
  return size(rate) ? rate[s] : 0;
}

// One unit's states at its sorted times. The solver restarts at every dose and switch, and keeps
// just clear of them, so that it never sees a jump. A row at the time of a dose comes before it.
array[,] real unit_states(
  array[] real theta, data array[] real constants, data real t0, data array[] real times,
  data array[,] real events, array[] int event_state, array[] int positive, data array[] real solver
) {
  int n_states = size(positive);
  int n_times = size(times);
  int infused = 0;
  array[n_states] real initial = initial_states(theta, constants);
  array[n_states] real lag = dose_lags(theta, constants);
  array[n_states] real absorbed = bioavailabilities(theta, constants);
  array[n_states] int scale = state_scales(initial, positive);
  vector[n_states] y = solver_variables(initial, scale);
  array[size(events) + 1] real due;
  for (e in 1:size(events)) {
    due[e] = events[e, 1] + (event_state[e] ? lag[event_state[e]] : 0);
    if (event_state[e] && !(due[e] >= t0 - time_slack(events[e, 1], t0))) {
      reject("A lag puts a dose before t0.");
    }
    infused = infused || events[e, 3] != 0;
  }
  due[size(events) + 1] = times[n_times];
  array[size(due) + n_switch_times()] real stops = append_array(due, switch_times(theta, constants));
  array[infused * n_states] real rate;
  for (s in 1:size(rate)) {
    rate[s] = 0;
  }

  array[n_times, n_states] real x;
  real now = t0;
  int done = 0;
  for (e in sort_indices_asc(stops)) {
    real stop = stops[e] < t0 ? t0 : stops[e];
    real slack = time_slack(stop, t0);
    while (done < n_times && times[done + 1] <= now + time_slack(now, t0)) {
      done += 1;
      x[done] = state_values(y, scale);
    }
    if (done == n_times) {
      break;
    }
    if (stop - now > slack + time_slack(now, t0)) {
      int passed = 0;
      while (times[done + passed + 1] < stop - slack) {
        passed += 1;
      }
      array[passed + 1] real ends;
      for (i in 1:passed + 1) {
        ends[i] = i <= passed ? times[done + i] : stop - slack / 2;
      }
      array[passed + 1] vector[n_states] solved = advance(
        y, now + time_slack(now, t0) / 2, ends, rate, scale, theta, constants, solver
      );
      for (i in 1:passed) {
        done += 1;
        x[done] = state_values(solved[i], scale);
      }
      y = solved[passed + 1];
      now = stop;
    }
    while (done < n_times && times[done + 1] <= stop + slack) {
      done += 1;
      x[done] = state_values(y, scale);
    }
    if (e <= size(events) && event_state[e]) {
      int s = event_state[e];
      real amount = absorbed[s] * events[e, 2];
      real total = state_value(y[s], scale[s]) + amount;
      y[s] = scale[s] == 1 ? log(total) : total;
      if (infused) {
        rate[s] += absorbed[s] * events[e, 3];
      }
    }
  }
  return x;
}
