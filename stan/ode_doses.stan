// rate is empty if the unit has no infusion.
real rate_into_state(array[] real rate, int s) {
  return size(rate) ? rate[s] : 0;
}

// How long a dose takes to arrive. The code is its rate, or -1 for the model's rate, or -2 for its duration.
real infusion_time(array[] real dose, data real code, real rate, real duration, data real t0) {
  real result = code == 0 ? dose[3] : code == -2 ? duration : dose[2] / (code == -1 ? rate : code);
  if (!(result >= 0) || is_inf(result)) {
    reject("An infusion has no positive rate or duration.");
  }
  return result > 1000 * time_slack(dose[1], t0) ? result : 0;  // a shorter one would be lost
}

// The states at sorted times, from `initial` at the time `from`. A dose is a time, an amount and a duration.
// The solver restarts at every dose and switch, and keeps just clear of them, so that it never sees a jump.
array[,] real through_doses(
  array[] real initial, array[] int scale, real from, data array[] real times, array[,] real doses,
  array[] int state, array[] real theta, data array[] real constants, data real t0, data array[] real solver
) {
  int n_doses = size(doses);
  int n_times = size(times);
  int infused = 0;
  array[2 * n_doses + 1] real due;
  for (d in 1:n_doses) {
    due[d] = doses[d, 1];
    due[n_doses + d] = doses[d, 3] > 0 ? doses[d, 1] + doses[d, 3] : positive_infinity();
    infused = infused || doses[d, 3] > 0;
  }
  due[2 * n_doses + 1] = times[n_times];
  array[size(due) + n_switch_times()] real stops = append_array(due, switch_times(theta, constants));
  array[infused * size(scale)] real rate = rep_array(0.0, infused * size(scale));
  array[n_times, size(scale)] real x;
  vector[size(scale)] y = solver_variables(initial, scale);
  real now = from;
  int done = 0;
  for (e in sort_indices_asc(stops)) {
    real stop = stops[e] < from ? from : stops[e];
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
      array[passed + 1] vector[size(scale)] solved = advance(
        y, now + time_slack(now, t0) / 2, ends, rate, scale, theta, constants, solver
      );
      for (i in 1:passed) {
        done += 1;
        x[done] = state_values(solved[i], scale);
      }
      y = solved[passed + 1];
      now = stop;
    }
    while (done < n_times && times[done + 1] <= stop + slack) {  // a row comes before a dose at its time
      done += 1;
      x[done] = state_values(y, scale);
    }
    int d = e > n_doses ? e - n_doses : e;
    int s = d <= n_doses ? state[d] : 0;
    if (s && doses[d, 3] > 0) {
      rate[s] += (e == d ? 1 : -1) * doses[d, 2] / doses[d, 3];
    } else if (s) {
      real total = state_value(y[s], scale[s]) + doses[d, 2];
      y[s] = scale[s] == 1 ? log(total) : total;
    }
  }
  return x;
}

// One unit's states at its sorted times.
array[,] real unit_states(
  array[] real theta, data array[] real constants, data real t0, data array[] real times,
  data array[,] real events, array[] int state, array[] int positive, data array[] real solver
) {
  array[size(positive)] real initial = initial_states(theta, constants);
  array[size(positive)] real lag = dose_lags(theta, constants);
  array[size(positive)] real absorbed = bioavailabilities(theta, constants);
  array[size(positive)] real rate = infusion_rates(theta, constants);  // rates
  array[size(positive)] real duration = infusion_durations(theta, constants);  // rates
  array[size(events), 3] real doses;
  for (e in 1:size(events)) {
    int s = state[e];
    doses[e, 1] = events[e, 1] + (s ? lag[s] : 0);
    doses[e, 2] = s ? absorbed[s] * events[e, 2] : 0;
    doses[e, 3] = events[e, 3];
    doses[e, 3] = s ? infusion_time(doses[e], events[e, 4], rate[s], duration[s], t0) : 0;  // rates
    if (s && !(doses[e, 1] >= t0 - time_slack(events[e, 1], t0))) {  // not start
    if (s && !(lag[s] >= 0)) {  // start
      reject("A lag puts a dose before t0.");
    }
  }
  return through_doses(initial, state_scales(initial, positive), t0, times, doses, state, theta, constants, t0, solver);  // not periods
  return through_periods(initial, times, doses, events, state, theta, constants, t0, positive, solver);  // periods
}
