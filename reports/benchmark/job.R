# Shared by inla.R and mcmcglmm.R: read a JSON job, build its model, print the result.
#
# Keys of a job:
#   records         CSV, one row a record
#   pedigree        CSV id,sire,dam, parents first, empty for unknown; or
#   inverse         CSV id1,id2,value, one triangle of the inverse relationship matrix
#   response, fixed the response column and the right-hand side of an R formula
#   family, link    gaussian, or binomial (one trial) with logit or probit
#   terms           random terms, each {name, column, genetic}
#   beta_sd         SD of the zero-mean normal prior on every fixed effect
#   variance_prior  {kind: "inv_gamma", shape, scale} on every variance, or
#                   {kind: "half_normal", scale} on every SD, the residual included
#   seed            for the random number generator

suppressPackageStartupMessages(library(Matrix))

read_job <- function() {
  path <- commandArgs(trailingOnly = TRUE)
  if (length(path) != 1) stop("expected one argument, the path of a JSON job")
  job <- jsonlite::read_json(path)
  if (is.null(job$pedigree) == is.null(job$inverse)) stop("give one of pedigree and inverse")
  stopifnot(
    isTRUE(job$family %in% c("gaussian", "binomial")),
    job$family == "gaussian" || isTRUE(job$link %in% c("logit", "probit")),
    isTRUE(job$variance_prior$kind %in% c("inv_gamma", "half_normal"))
  )
  set.seed(job$seed)
  job
}

# The value of an expression with its wall and CPU seconds, child processes included.
timed <- function(expression) {
  clock <- system.time(value <- expression)
  cpu <- sum(clock[c("user.self", "sys.self", "user.child", "sys.child")], na.rm = TRUE)
  list(value = value, wall = clock[["elapsed"]], cpu = cpu)
}

read_table <- function(path, classes) {
  read.csv(path, colClasses = classes, na.strings = c("", "NA"), check.names = FALSE)
}

# The inverse relationship matrix with ids as row names, and the seconds inverseA took.
# With `prune`, it has only the `recorded` animals and the ancestors that link them.
read_inverse <- function(job, recorded) {
  if (!is.null(job$pedigree)) {
    pedigree <- read_table(job$pedigree, "character")[c("id", "dam", "sire")]
    loadNamespace("MCMCglmm") # so that loading is not timed
    if (isTRUE(job$prune)) pedigree <- MCMCglmm::prunePed(pedigree, recorded, make.base = TRUE)
    run <- timed(MCMCglmm::inverseA(pedigree))
    return(list(matrix = run$value$Ainv, seconds = run$wall))
  }
  entries <- read_table(job$inverse, c(id1 = "character", id2 = "character"))
  ids <- unique(c(entries$id1, entries$id2))
  first <- match(entries$id1, ids)
  second <- match(entries$id2, ids)
  symmetric <- sparseMatrix(pmin(first, second), pmax(first, second),
    x = entries$value, symmetric = TRUE, dimnames = list(ids, ids)
  )
  list(matrix = as(symmetric, "generalMatrix"), seconds = 0)
}

# One random term: `level`, a factor over the records, and for a genetic term `inverse`,
# whose rows are that factor's levels. Each missing value gets a level of its own.
build_term <- function(term, records, inverse) {
  labels <- as.character(records[[term$column]])
  missing <- is.na(labels)
  known <- if (term$genetic) rownames(inverse) else unique(labels[!missing])
  index <- match(labels, known)
  strangers <- labels[is.na(index) & !missing]
  if (length(strangers)) stop(term$column, " '", strangers[1], "' is not in the pedigree")
  index[missing] <- length(known) + seq_len(sum(missing))
  levels <- seq_len(length(known) + sum(missing))
  built <- list(name = term$name, level = factor(index, levels))
  if (term$genetic) {
    built$inverse <- as(bdiag(inverse, Diagonal(sum(missing))), "generalMatrix")
    rownames(built$inverse) <- levels
  }
  built
}

# Records without a response or a covariate are left out. Terms are keyed term1, term2, ...
# because two may share a column, and MCMCglmm reserves names such as `animal`.
build_model <- function(job) {
  columns <- unique(vapply(job$terms, `[[`, "", "column"))
  fixed <- reformulate(job$fixed, as.name(job$response))
  records <- read_table(job$records, setNames(rep("character", length(columns)), columns))
  # Ids stay as written, but a grouping column may also serve as a numeric covariate.
  data <- type.convert(records[all.vars(fixed)], as.is = TRUE)
  complete <- complete.cases(data)
  data <- data[complete, , drop = FALSE]
  if (job$family == "binomial" && !all(data[[job$response]] %in% 0:1)) {
    stop("a binomial response must be 0 or 1")
  }
  genetic <- vapply(Filter(function(term) term$genetic, job$terms), `[[`, "", "column")
  inverse <- read_inverse(job, na.omit(unique(unlist(records[complete, genetic]))))
  terms <- lapply(job$terms, build_term, records[complete, , drop = FALSE], inverse$matrix)
  names(terms) <- paste0("term", seq_along(terms))
  data[names(terms)] <- lapply(terms, `[[`, "level")
  list(data = data, fixed = fixed, terms = terms, seconds_inverse = inverse$seconds)
}

# Output names of the variances: the terms in order, then a Gaussian model's residual.
variance_names <- function(job) {
  names <- c(vapply(job$terms, `[[`, "", "name"), if (job$family == "gaussian") "residual")
  sprintf("variance[%s]", names)
}

print_result <- function(package, model, run, ...) {
  result <- list(
    version = packageDescription(package)$Version,
    seconds_inverse = model$seconds_inverse,
    seconds_fit = run$wall,
    cpu_seconds = run$cpu,
    ...
  )
  writeLines(jsonlite::toJSON(result, auto_unbox = TRUE, digits = I(8), na = "null"))
}
