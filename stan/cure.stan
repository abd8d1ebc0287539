// A row's log-likelihood when a share inv_logit(logit_cure) never has the event, from that among the rest.
real with_cure(int code, real log_lik, real logit_cure) {
  real result = 0;
  if (code == 1) {  // right-censored: cured, or not yet
    result = log_sum_exp(logit_cure, log_lik) - log1p_exp(logit_cure);
  } else if (code != 2) {
    result = log_lik - log1p_exp(logit_cure);
  }
  return result;
}
