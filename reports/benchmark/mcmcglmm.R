# Rscript mcmcglmm.R JOB.json
# Fits a job (see job.R) with MCMCglmm. Two more keys: `iterations`, which includes the
# burn-in, and `burn_in`. h2 is the share of the term named "animal", or else of the first
# genetic term, on the latent scale.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "job.R"))
suppressPackageStartupMessages(library(MCMCglmm))

summarise_draws <- function(draws) {
  limits <- quantile(draws, c(0.025, 0.975), names = FALSE)
  list(mean = mean(draws), sd = sd(draws), q2.5 = limits[1], q97.5 = limits[2])
}

job <- read_job()
gaussian <- job$family == "gaussian"
expanded <- job$variance_prior$kind == "half_normal"
if (gaussian && expanded) stop("MCMCglmm has no half-normal prior for a residual")
job$prune <- TRUE
# MCMCglmm's logit family adds a normal residual, which makes it a different model.
if (!gaussian && job$link != "probit") stop("binomial MCMCglmm jobs need the probit link")
model <- build_model(job)
keys <- names(model$terms)
inverses <- Filter(Negate(is.null), lapply(model$terms, `[[`, "inverse"))

# In one dimension the inverse Wishart (V, nu) is the inverse gamma (nu / 2, nu V / 2).
# Parameter expansion gives the SD a half-t prior, which with many degrees of freedom is the half-normal.
wishart <- with(job$variance_prior, if (expanded) {
  list(V = 1, nu = 1000, alpha.mu = 0, alpha.V = scale^2)
} else {
  list(V = scale / shape, nu = 2 * shape)
})
n_fixed <- ncol(model.matrix(model$fixed, model$data))
prior <- list(
  B = list(mu = numeric(n_fixed), V = diag(job$beta_sd^2, n_fixed)),
  G = rep(list(wishart), length(keys)),
  R = if (gaussian) wishart else list(V = 1, fix = 1)
)

run <- timed(MCMCglmm(model$fixed,
  random = reformulate(keys),
  family = if (gaussian) "gaussian" else "threshold",
  data = model$data,
  ginverse = inverses,
  prior = prior,
  nitt = job$iterations,
  burnin = job$burn_in,
  thin = 1,
  verbose = FALSE
))

# The threshold model's residual, fixed at 1, is the probit link's variance in h2.
variances <- as.data.frame(run$value$VCV)[c(keys, "units")]
additive <- c(keys[variance_names(job)[seq_along(keys)] == "variance[animal]"], names(inverses))[1]
h2 <- variances[[additive]] / unname(rowSums(variances))
summary <- lapply(variances[c(keys, if (gaussian) "units")], summarise_draws)
names(summary) <- variance_names(job)
summary$h2 <- summarise_draws(h2)
print_result("MCMCglmm", model, run, summary = summary, h2_draws = I(h2))
