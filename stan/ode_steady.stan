// A regimen's dose at time 0, and then those before it that have not all arrived by then.
array[,] real open_doses(real lag, real amount, real duration, data real every) {
  int count = 1;
  while (lag + duration - count * every >= -time_slack(every, 0.0)) {
    count += 1;
    if (count > 10000) {
      reject("A dose at steady state takes over 10,000 intervals to arrive.");
    }
  }
  array[count, 3] real doses;
  for (d in 1:count) {
    doses[d] = {lag - (d - 1) * every, amount, duration};
  }
  return doses;
}

// Suppose that an interval changes the states by `change`, and that each later change is `slope` times the
// one before. This is their sum over 2^doublings intervals, and whether it is the sum for good.
// It stops short where the changes grow.
tuple(array[] real, int) total_change(array[] real change, array[,] real slope, int doublings) {
  int n = size(change);
  array[n] real total = change;
  array[n, n] real power = slope;
  for (doubling in 1:doublings) {
    array[n] real half = total;
    array[n, n] real root = power;
    real diagonal_sum = 0;
    int vanished = 1;
    for (i in 1:n) {
      diagonal_sum += root[i, i];
      for (j in 1:n) {
        total[i] += root[i, j] * half[j];
        power[i, j] = 0;
        for (k in 1:n) {
          power[i, j] += root[i, k] * root[k, j];
        }
        vanished = vanished && abs(power[i, j]) < 1e-20;
      }
    }
    if (vanished || !(abs(diagonal_sum) < 2 * n)) {
      return (total, vanished);
    }
  }
  return (total, doublings >= 20);
}

// The states to which repeated doses lead from `initial`, and to which each interval then brings them back.
// Each iteration leaps over more intervals than the last, along a linear approximation. In the end that is
// Newton's method, but unlike it this is not drawn to a solution that the doses would never reach.
array[] real steady_state(
  array[] real initial, array[,] real doses, int s, data array[] real every,
  array[] real theta, data array[] real constants, array[] int positive, data array[] real solver
) {
  int n = size(initial);
  int linear = equations_are_linear();
  real zero = 0;
  array[size(doses)] int state = rep_array(s, size(doses));
  array[n] int scale = state_scales(rep_array(zero, n), positive);
  array[n] real x = through_doses(initial, scale, zero, every, doses, state, theta, constants, 0.0, solver)[1];
  array[n, n] real slope;
  for (iteration in 1:50) {
    array[n] real next = through_doses(x, scale, zero, every, doses, state, theta, constants, 0.0, solver)[1];
    array[n] real change;
    for (j in 1:n) {
      change[j] = next[j] - x[j];
      if (iteration == 1 || !linear) {
        real h = (linear ? 1 : 1e-3) * (abs(x[j]) + abs(next[j]) + (j == s) * abs(doses[1, 2]) + solver[3] / solver[2]);
        array[n] real moved = x;
        moved[j] += h;
        moved = through_doses(moved, scale, zero, every, doses, state, theta, constants, 0.0, solver)[1];
        for (i in 1:n) {
          slope[i, j] = (moved[i] - next[i]) / h;
        }
      }
    }
    int settled;
    (change, settled) = total_change(change, slope, linear ? 20 : min(20, 2 * iteration));
    real share = 1;  // of the leap, which must not take a state across 0, where equations may have poles
    for (i in 1:n) {
      real least = 100 * solver[3];
      settled = settled && abs(change[i]) <= fmin(100 * solver[2], 1e-3) * abs(x[i]) + least;
      x[i] += change[i];
      if (!linear && next[i] > least && x[i] < -least) {
        share = fmin(share, 0.9 * next[i] / (next[i] - x[i]));
      }
    }
    if (settled) {
      return x;
    }
    for (i in 1:n) {
      x[i] = next[i] + share * (x[i] - next[i]);
    }
  }
  reject("The doses lead to no steady state.");
}

// The states after a steady-state record, whose dose is `dose` into the state s. `doses` are added to the regimen's past.
array[,] real from_steady_state(
  array[] real initial, data array[] real times, data array[] real record, array[] real dose, int s,
  array[,] real doses, array[] int state, array[] real theta, data array[] real constants, data real t0,
  array[] int positive, data array[] real solver
) {
  real from = record[1];
  int endless = record[5] == 0;  // a constant infusion, which stops at the record
  real rate = record[4] == -1 ? infusion_rates(theta, constants)[s] : record[4];
  if (!endless && dose[1] < from) {
    reject("A dose at steady state has a negative lag.");
  }
  array[endless ? 1 : size(open_doses(dose[1] - from, dose[2], dose[3], record[5])), 3] real regimen;
  regimen = endless ? {{0, rate, 1}} : open_doses(dose[1] - from, dose[2], dose[3], record[5]);
  array[size(initial)] real x = steady_state(
    initial, regimen, s, {record[5] == 0 ? 1 : record[5]}, theta,
    constants_at(record[1] + time_slack(record[1], t0), constants),  // varying
    constants,  // not varying
    positive, solver
  );
  array[size(x)] int scale = state_scales(initial, positive);
  for (i in 1:size(x)) {
    scale[i] += scale[i] == 1 && x[i] <= 0;
  }
  for (d in 1:size(regimen)) {
    regimen[d, 1] += from;
  }
  return through_doses(  // not start
  return through_start(  // start
    x, scale, from, times, append_array(regimen[2:size(regimen)], doses),
    append_array(rep_array(s, size(regimen) - 1), state), theta, constants, t0, solver
  );
}

// Adds the past of each regimen whose steady_state is 2. The equations are linear, so its effect is its own.
array[,] real with_added_regimens(
  array[,] real without, data array[] real times, array[,] real doses, data array[,] real events,
  array[] int state, array[] real theta, data array[] real constants, data real t0, array[] int positive,
  data array[] real solver
) {
  array[size(times), size(positive)] real x = without;
  array[size(positive)] real nothing = rep_array(0.0, size(positive));
  for (e in 1:size(events)) {
    int before = events[e, 6] == 2 ? rows_before(times, events[e, 1], t0) : size(times);
    if (before < size(times)) {
      // The period's doses go into no state here, and only stop the solver where the equations may jump.
      array[size(times) - before, size(positive)] real added = from_steady_state(
        nothing, times[before + 1:size(times)], events[e], doses[e], state[e], doses, rep_array(0, size(doses)),
        theta, constants, t0, positive, solver
      );
      for (i in 1:size(added)) {
        for (j in 1:size(positive)) {
          x[before + i, j] += added[i, j];
        }
      }
    }
  }
  return x;
}
