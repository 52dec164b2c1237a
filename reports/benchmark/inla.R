# Rscript inla.R JOB.json
# Fits a job (see job.R) with R-INLA at its defaults, with DIC and WAIC, on two threads.

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
source(file.path(dirname(gsub("~+~", " ", script, fixed = TRUE)), "job.R"))
suppressPackageStartupMessages({
  library(INLA)
  library(MatrixModels) # inla() would otherwise load it on the clock
})

# INLA puts its priors on the log precision.
precision_prior <- function(prior) {
  list(prec = switch(prior$kind,
    inv_gamma = list(prior = "loggamma", param = c(prior$shape, prior$scale)),
    half_normal = list(prior = "logtnormal", param = c(0, prior$scale^-2))
  ))
}

# The f() call of a term, to be evaluated where `model` and `hyper` are defined.
latent_call <- function(key, term) {
  if (is.null(term$inverse)) {
    return(sprintf("f(%s, model = 'iid', hyper = hyper)", key))
  }
  sprintf("f(%s, model = 'generic0', Cmatrix = model$terms$%s$inverse, hyper = hyper)", key, key)
}

summarise_variance <- function(log_precision) {
  mean <- inla.emarginal(function(x) exp(-x), log_precision)
  list(
    mean = mean,
    sd = sqrt(inla.emarginal(function(x) (exp(-x) - mean)^2, log_precision)),
    q2.5 = exp(-inla.qmarginal(0.975, log_precision)),
    q97.5 = exp(-inla.qmarginal(0.025, log_precision))
  )
}

job <- read_job()
model <- build_model(job)
keys <- names(model$terms)
gaussian <- job$family == "gaussian"
hyper <- precision_prior(job$variance_prior)
model$data[keys] <- lapply(model$data[keys], as.integer)
formula <- reformulate(c(job$fixed, mapply(latent_call, keys, model$terms)), model$fixed[[2]])

run <- timed(inla(formula,
  family = job$family,
  data = model$data,
  control.family = if (gaussian) list(hyper = hyper) else list(link = job$link),
  control.fixed = list(prec = job$beta_sd^-2, prec.intercept = job$beta_sd^-2),
  control.compute = list(dic = TRUE, waic = TRUE),
  num.threads = "2:1"
))

labels <- paste("Log precision for", c(keys, if (gaussian) "the Gaussian observations"))
summary <- lapply(run$value$internal.marginals.hyperpar[labels], summarise_variance)
names(summary) <- variance_names(job)
print_result("INLA", model, run, summary = summary, dic = run$value$dic$dic)
