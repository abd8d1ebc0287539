// True only if every |z| is under the limit. max() would force z into Stan's slower memory layout.
int all_within(vector z, real limit) {
  return dot_self(square(square(z))) < limit ^ 8;
}
