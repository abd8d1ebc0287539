// A square R such that dot_self(R * w) is dot_self(A * w), even if A has fewer rows than columns.
// Modified Gram-Schmidt is as accurate for this as Stan's QR, which is slow to compile.
matrix triangle_of(data matrix A) {
  matrix[rows(A), cols(A)] rest = A;
  matrix[cols(A), cols(A)] R = rep_matrix(0, cols(A), cols(A));
  for (i in 1:cols(A)) {
    vector[rows(A)] direction = rest[:, i];
    R[i, i] = sqrt(dot_self(direction));
    if (R[i, i] > 0) {
      direction /= R[i, i];
      for (j in i + 1:cols(A)) {
        vector[rows(A)] column = rest[:, j];
        R[i, j] = dot_product(direction, column);
        rest[:, j] = column - R[i, j] * direction;
      }
    }
  }
  return R;
}
