# Rscript peers.R TASK DATA.csv FORMULA VARIABLE FAMILY: prints the task's best time in seconds.
suppressMessages({
  library(mgcv)
  library(fixest)
})
arguments <- commandArgs(trailingOnly = TRUE)
d <- as.data.frame(data.table::fread(arguments[2], stringsAsFactors = TRUE))
d$x <- d[[arguments[4]]]
family <- switch(arguments[5], gaussian = gaussian(), logit = binomial(), poisson = poisson(), gamma = Gamma("log"))
forms <- c("I(1/x^2)", "I(1/x)", "I(1/sqrt(x))", "log(x)", "sqrt(x)", "x", "I(x^2)", "x + I(x^2)", "1")
with_term <- function(term, rest = "") as.formula(paste(arguments[3], "+", term, rest))
cores <- parallel::detectCores()
setFixest_nthreads(cores)

tasks <- list(
  bam = function() BIC(bam(with_term("s(x)"), family, d)),
  bam_discrete = function() BIC(bam(with_term("s(x)"), family, d, discrete = TRUE, nthreads = cores)),
  gam_per_form = function() for (term in c(forms, "s(x)")) BIC(gam(with_term(term), family, d)),
  fixest = function() for (term in forms) BIC(feols(with_term(term), d, notes = FALSE)),
  fixest_absorbed = function() for (term in forms) BIC(feols(with_term(term, "| firm + period"), d, notes = FALSE)),
  fixest_absorbed_at_once = function() {
    feols(with_term(sprintf("sw0(%s)", paste(head(forms, -1), collapse = ", ")), "| firm + period"), d, notes = FALSE)
  }
)
once <- function() system.time(suppressWarnings(tasks[[arguments[1]]]()))[["elapsed"]]
first <- once()
cat(min(first, if (first < 2) replicate(4, once())))
