// A unit's constants end in a table, row by row after position `before`: sorted times, each followed by
// the value then of every varying quantity. This is the value in `column` at t; past either end, that end's.
real varying_value(real t, data array[] real constants, int before, int width, int column, int linear) {
  int low = 0;
  int high = (size(constants) - before) %/% width - 1;
  int last = high;
  while (low < high) {
    int middle = (low + high + 1) %/% 2;
    if (constants[before + middle * width + 1] <= t) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  int at = before + low * width;
  if (!linear || low == last || t <= constants[at + 1]) {
    return constants[at + column];
  }
  real share = (t - constants[at + 1]) / (constants[at + width + 1] - constants[at + 1]);
  return constants[at + column] + share * (constants[at + width + column] - constants[at + column]);
}
