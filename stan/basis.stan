// A row of `basis` for each x. Defined first, so that stanc does not paste that into every caller.
matrix bases(data vector x, int derivative, data vector knots, data array[] matrix pieces) {
  matrix[rows(x), cols(pieces[1])] values;
  for (n in 1:rows(x)) {
    values[n] = basis(x[n], derivative, knots, pieces);
  }
  return values;
}

// Each piecewise polynomial's value at x or, if `derivative` is 1, its slope. A knot belongs to the piece
// before it. Row d of a piece holds the coefficients of the power d - 1 of the distance from its knot.
row_vector basis(data real x, int derivative, data vector knots, data array[] matrix pieces) {
  row_vector[cols(pieces[1])] values;
  int piece = 1;
  while (piece <= rows(knots) && x > knots[piece]) {
    piece += 1;
  }
  for (k in 1:cols(values)) {
    real total = 0;
    for (back in 1:rows(pieces[1]) - derivative) {
      int d = rows(pieces[1]) + 1 - back;
      total = total * (x - knots[max(piece - 1, 1)]) + pieces[piece, d, k] * (derivative ? d - 1 : 1);
    }
    values[k] = total;
  }
  return values;
}
