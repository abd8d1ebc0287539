// Linear equations x' = A x + b are solved exactly. A and b stand side by side, row by row in a flat array,
// which is faster than a matrix of this size both to compile and to run.

// The n states after the time h, by the matrix exponential: a Taylor series for a short step, squared until
// it is h long. The diagonal is also held less 1, so that slow rates are not lost beside fast ones.
array[] real linear_step(array[] real x, array[] real Ab, real h, int n) {
  int width = n + 1;
  real norm = 0;
  for (i in 0:n - 1) {
    real total = 0;
    for (j in 1:n) {
      total += abs(Ab[i * width + j]);
    }
    norm = total <= norm ? norm : total;
  }
  if (!(norm * h < 1e100)) {
    reject("A rate in the equations is not finite.");
  }
  int squarings = 0;
  real step_size = h;
  while (norm * step_size > 0.125) {
    step_size /= 2;
    squarings += 1;
  }
  int degree = max(6, n + 3);
  array[n * width] real E;
  array[n * width] real last;
  array[n] real less_one;
  for (c in 1:n * width) {
    E[c] = Ab[c] * (step_size / degree);
  }
  for (term in 1:degree - 1) {
    real factor = step_size / (degree - term);
    last = E;
    for (i in 0:n - 1) {
      for (j in 1:width) {
        real total = Ab[i * width + j];
        for (k in 1:n) {
          total += Ab[i * width + k] * last[(k - 1) * width + j];
        }
        E[i * width + j] = factor * total;
      }
    }
  }
  for (i in 1:n) {
    less_one[i] = E[(i - 1) * width + i];
    E[(i - 1) * width + i] = 1 + less_one[i];
  }
  for (squaring in 1:squarings) {
    last = E;
    for (i in 1:n) {
      int row = (i - 1) * width;
      for (j in 1:width) {
        real total = j > n ? last[row + j] : 0;
        for (k in 1:n) {
          if (k != i || j != i) {
            total += last[row + k] * last[(k - 1) * width + j];
          }
        }
        if (j == i) {
          less_one[i] = less_one[i] * (2 + less_one[i]) + total;
          total = abs(less_one[i]) < 0.5 ? 1 + less_one[i] : square(last[row + i]) + total;
        }
        E[row + j] = total;
      }
    }
  }
  array[n] real result;
  for (i in 1:n) {
    real total = E[i * width];
    for (j in 1:n) {
      total += E[(i - 1) * width + j] * x[j];
    }
    result[i] = total;
  }
  return result;
}

// A and b are read off the equations: b at 0, and A so far from 0 that b does not blur it.
array[] vector advance(
  vector y, real start, array[] real times,
  array[] real rate,  // doses
  array[] int scale, array[] real theta, data array[] real constants, data array[] real solver
) {
  int n = size(scale);
  real far = 2^300;
  array[n] int plain = rep_array(0, n);
  array[n * (n + 1)] real Ab;
  for (c in 0:n) {
    int j = n + 1 - c;
    vector[n] slopes;
    for (i in 1:n) {
      slopes[i] = i == j ? far : 0;
    }
    slopes = unit_derivatives(
      times[1], slopes,
      rate,  // doses
      plain, theta, constants
    );
    for (i in 1:n) {
      Ab[(i - 1) * (n + 1) + j] = c ? (slopes[i] - Ab[i * (n + 1)]) / far : slopes[i];
    }
  }
  array[n] real x = state_values(y, scale);
  array[size(times)] vector[n] result;
  for (r in 1:size(times)) {
    x = linear_step(x, Ab, times[r] - (r == 1 ? start : times[r - 1]), n);
    for (i in 1:n) {
      result[r, i] = scale[i] == 1 ? log(x[i] < 1e-300 ? 1e-300 : x[i]) : x[i];
    }
  }
  return result;
}
