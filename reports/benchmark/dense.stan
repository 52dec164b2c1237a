// The yardstick: an animal model written the plain way, with a dense Cholesky factor of the recorded animals'
// relationships, under the same priors as the other programs in the benchmark.
data {
  int<lower=1> records;
  vector[records] response;
  matrix[records, records] root;
}
parameters {
  real intercept;
  real<lower=0> additive;
  real<lower=0> residual;
  vector[records] standard;
}
model {
  intercept ~ normal(0, 148.3);
  additive ~ inv_gamma(0.5, 0.5);
  residual ~ inv_gamma(0.5, 0.5);
  standard ~ std_normal();
  response ~ normal(intercept + sqrt(additive) * (root * standard), sqrt(residual));
}
generated quantities {
  real h2 = additive / (additive + residual);
}
