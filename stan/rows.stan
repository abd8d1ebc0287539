// The rows of one kind that count.
array[] int rows_with(array[] int code, int wanted, data vector weight) {
  array[size(code)] int found;
  int count = 0;
  for (n in 1:size(code)) {
    if (code[n] == wanted && weight[n] > 0) {
      count += 1;
      found[count] = n;
    }
  }
  return found[1:count];
}
