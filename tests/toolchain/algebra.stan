// Exercises wide vector code: large products, a Cholesky factor, reductions and vectorised functions.
data {
  int N, K;
  matrix[N, K] X;
  vector[N] y;
  vector[16] extremes;
}
transformed data {
  matrix[K, K] L = cholesky_decompose(add_diag(X' * X / N, 1));
}
parameters {
  vector[K] beta;
  real<lower=0> sigma;
  cholesky_factor_corr[3] R;
}
model {
  vector[N] eta = X * beta;
  beta ~ multi_normal_cholesky(zeros_vector(K), L);
  sigma ~ exponential(1);
  R ~ lkj_corr_cholesky(4);
  y ~ normal_id_glm(X, 0, beta, sigma);
  target += -sum(exp(eta / 10)) / N - sum(sqrt(1 + square(eta))) / N;
}
generated quantities {
  vector[K] root = diagonal(cholesky_decompose(add_diag(X' * diag_pre_multiply(exp(X * beta / 10), X), 1)));
  vector[16] exps = exp(extremes), logs = log(extremes), roots = sqrt(extremes);
  real noise = normal_rng(0, sigma);
}
