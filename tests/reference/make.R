# Writes results.json, which the tests compare with. Run from the repository root:
#   Rscript tests/reference/make.R
suppressMessages({
  library(mgcv)
  library(jsonlite)
  library(sandwich)
  library(fixest)
})
ames <- na.omit(read.csv("data/ames.csv", stringsAsFactors = TRUE))
ames[] <- lapply(ames, function(column) if (is.integer(column)) as.numeric(column) else column)
tight <- glm.control(epsilon = 1e-12, maxit = 300)
# By default mgcv stops where its criterion is nearly flat, which can be a tenth of a df short.
precise <- gam.control(epsilon = 1e-11, mgcv.tol = 1e-12, newton = list(conv.tol = 1e-11))
scores <- function(fit) {
  found <- list(df = attr(logLik(fit), "df"), aic = AIC(fit), bic = BIC(fit))
  if (!inherits(fit, "gam")) return(found)
  if (fit$family$family %in% c("Gamma", "inverse.gaussian")) {
    # mgcv puts Pearson's scale in these likelihoods and glm puts deviance / n, so the two cannot be
    # ranked together. This is glm's likelihood at mgcv's fit.
    aic <- fit$family$aic(fit$y, 1, fitted(fit), fit$prior.weights, deviance(fit)) + 2 * sum(fit$edf)
    found$bic <- found$bic + aic - found$aic
    found$aic <- aic
  }
  c(found, gcv = unname(fit$gcv.ubre))
}

# Rankings: every case under each of the paper's forms. Absorbed effects are dummies, and frequency
# weights are repeated rows. Forms use x over its median, which changes no score and keeps R's digits.
forms <- c(
  "1/x^2" = "I(1/x^2)", "1/x" = "I(1/x)", "1/sqrt(x)" = "I(1/sqrt(x))", "log(x)" = "log(x)",
  "sqrt(x)" = "sqrt(x)", "x" = "x", "x^2" = "I(x^2)", "x+x^2" = "poly(x, 2)", "base" = "1"
)
fit_case <- function(case, term) {
  d <- if (is.null(case$frequency)) ames else ames[rep(seq_len(nrow(ames)), ames[[case$frequency]]), ]
  d$x <- d[[case$variable]] / median(d[[case$variable]])
  d$w <- if (is.null(case$weights)) rep(1, nrow(d)) else d[[case$weights]]
  for (i in seq_along(case$absorb)) {
    d[[paste0("effect", i)]] <- interaction(d[strsplit(case$absorb[[i]], ":")[[1]]], drop = TRUE)
  }
  parts <- c(case$formula, term, sprintf("effect%d", seq_along(case$absorb)), sprintf("offset(%s)", case$offset))
  formula <- as.formula(paste(parts, collapse = " + "))
  link <- if (is.null(case$link)) "identity" else case$link
  name <- if (is.null(case$family)) "gaussian" else case$family
  is_smooth <- grepl("\\bs\\(", paste(parts, collapse = " "))
  if (name == "negative_binomial") {
    return(if (is_smooth) NULL else MASS::glm.nb(formula, d, weights = w, control = glm.control(1e-11, 100)))
  }
  family <- do.call(switch(name, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", name), list(link = link))
  if (is_smooth) return(gam(formula, family, d, weights = w, method = "GCV.Cp", control = precise))
  if (name == "gaussian" && link == "identity") return(lm(formula, d, weights = w))
  if (link %in% c("identity", "inverse")) {
    d$start <- mean(d$price)
    return(glm(formula, family, d, weights = w, control = tight, mustart = start))
  }
  glm(formula, family, d, weights = w, control = tight)
}
rankings <- lapply(read_json("tests/reference/cases.json"), function(case) {
  x <- ames[[case$variable]]
  usable <- c(if (min(x) > 0) forms else forms[5:9], smoothing = sprintf("s(x, k = %d)", min(10, length(unique(x)))))
  fits <- lapply(usable, function(term) tryCatch(suppressWarnings(fit_case(case, term)), error = function(e) NULL))
  lapply(Filter(Negate(is.null), fits), scores)
})

# The other families of forms, from bases that R builds its own way.
x <- ames$living_area
natural <- function(knots) splines::ns(x, knots = knots[-c(1, length(knots))], Boundary.knots = range(knots))
hinged <- function(knots) splines::bs(x, knots = knots, degree = 1)
binned <- function(edges) cut(x, c(-Inf, edges, Inf), right = FALSE)
garage <- ames$garage_area
bases <- list(
  living_area = list(
    "poly(3)" = poly(x, 3), "poly(5)" = poly(x, 5),
    "rcs(3)" = natural(quantile(x, c(.1, .5, .9))),
    "rcs(4)" = natural(quantile(x, c(.05, .35, .65, .95))),
    "rcs(5)" = natural(quantile(x, c(.05, .275, .5, .725, .95))),
    "rcs(7)" = natural(quantile(x, seq(.025, .975, length.out = 7))),
    "rcs(c(800, 1500, 3000))" = natural(c(800, 1500, 3000)),
    "lspline(2)" = hinged(quantile(x, 1:2 / 3)), "lspline(c(1000, 2000))" = hinged(c(1000, 2000)),
    "bins(5)" = binned(min(x) + diff(range(x)) * 1:4 / 5),
    "bins(4, quantile)" = binned(quantile(x, 1:3 / 4)), "bins(c(1000, 2000))" = binned(c(1000, 2000)),
    "fp(-0.5,1)" = cbind(x^-0.5, x), "fp(-1,-1)" = cbind(1 / x, log(x) / x),
    "fp(0,0)" = cbind(log(x), log(x)^2), "fp(3)" = x^3, "log(x+5)" = log(x + 5),
    "x+log(x)" = cbind(x, log(x))
  ),
  garage_area = list(
    "spike" = garage > 0, "spike(x)" = cbind(garage > 0, garage),
    "spike(log(x))" = cbind(garage > 0, ifelse(garage > 0, log(garage), 0))
  )
)
flexible <- lapply(bases, lapply, function(basis) scores(lm(log(price) ~ quality + basis, ames)))

# Standard errors, tests and diagnostics.
errors <- function(fit) {
  found <- list(
    estimate = coef(fit), classical = vcov(fit), hc0 = vcovHC(fit, "HC0"), hc1 = vcovHC(fit, "HC1"),
    hc2 = vcovHC(fit, "HC2"), hc3 = vcovHC(fit, "HC3"), one_way = vcovCL(fit, ames["neighborhood"]),
    two_way = vcovCL(fit, ames[c("neighborhood", "year_built")])
  )
  lapply(found, function(value) unname(if (is.matrix(value)) sqrt(diag(value)) else value))
}
controls <- ~ central_air + quality + log(living_area)
models <- list(
  gaussian = lm(update(controls, log(price) ~ .), ames),
  weighted = lm(update(controls, log(price) ~ .), ames, weights = condition),
  gamma = glm(update(controls, price ~ .), Gamma("log"), ames, control = tight),
  poisson = glm(update(controls, bedrooms ~ .), poisson, ames, control = tight),
  probit = glm(update(controls, I(year_built > 1970) ~ .), binomial("probit"), ames, control = tight)
)
diagnostics <- lapply(models, function(fit) {
  columns <- list(
    leverage = hatvalues(fit), standardised = rstandard(fit), studentised = rstudent(fit),
    cooks_distance = cooks.distance(fit), dffits = dffits(fit), covratio = covratio(fit)
  )
  c(lapply(columns, function(column) unname(head(column, 25))), list(dfbetas = unname(head(dfbetas(fit), 25))))
})
wide <- lm(log(price) ~ factor(sale_year) + quality + poly(living_area, 2, raw = TRUE) + year_built, ames)
test_of <- function(test) list(statistic = unname(test$statistic), p = unname(test$p.value))
plain <- models$gaussian
joint <- car::linearHypothesis(plain, c("log(living_area) = 0.5", "central_airyes = 2*quality"), vcov. = vcovHC(plain, "HC3"))
tests <- list(
  "Breusch-Pagan" = test_of(lmtest::bptest(plain)), RESET = test_of(lmtest::resettest(plain)),
  "Shapiro-Wilk" = test_of(shapiro.test(resid(plain))), gvif = unname(car::vif(wide)[, "GVIF"]),
  joint = list(statistic = joint$F[2], p = joint$`Pr(>F)`[2]),
  sale_year = car::Anova(wide)["factor(sale_year)", "F value"],
  pearson = sum(resid(models$poisson, "pearson")^2) / df.residual(models$poisson)
)

absorbed_errors <- function(fit) {
  list(
    estimate = unname(coef(fit)), classical = unname(se(fit, vcov = "iid")), hc1 = unname(se(fit, vcov = "hetero")),
    one_way = unname(se(fit, vcov = ~neighborhood)), two_way = unname(se(fit, vcov = ~ neighborhood + year_built))
  )
}
within <- feols(log(price) ~ quality + log(living_area) | neighborhood + sale_year, ames, fixef.rm = "none", fixef.tol = 1e-10)
dummies <- lm(log(price) ~ quality + log(living_area) + neighborhood + factor(sale_year), subset(ames, neighborhood != "Landmark"))
means <- aggregate(cbind(y = log(price), quality, area = log(living_area)) ~ neighborhood, ames, mean)
absorbed <- list(
  gaussian = absorbed_errors(within),
  poisson = absorbed_errors(fepois(bedrooms ~ quality + log(living_area) | neighborhood + sale_year, ames, fixef.rm = "none", glm.tol = 1e-12, fixef.tol = 1e-10)),
  hc3 = unname(sqrt(diag(vcovHC(dummies, "HC3")))[2:3]), within_r2 = unname(r2(within, "wr2")),
  between = unname(coef(summary(lm(y ~ quality + area, means)))[, 1:2])
)

new <- head(ames, 5)
prestige <- car::boxTidwell(prestige ~ income + education, other.x = ~ poly(women, 2), data = carData::Prestige, tol = 1e-7, max.iter = 100)
profile <- MASS::boxcox(price ~ quality + log(living_area), data = ames, lambda = seq(-0.5, 0.5, 1e-4), plotit = FALSE)
# NIST's ill-conditioned regressions. R ships Longley in other units; these are the certified ones.
units <- c(GNP.deflator = 1, GNP = 1000, Unemployed = 10, Armed.Forces = 10, Population = 1000, Year = 1, Employed = 1000)
longley_nist <- as.data.frame(round(sweep(as.matrix(longley), 2, units, "*"), 1))
wampler <- function(ratio) {
  x <- 0:20
  unname(coef(lm(round(outer(x, 0:5, "^") %*% ratio^(0:5), 5) ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5))))
}
nist <- list(longley = unname(coef(lm(Employed ~ ., longley_nist))), wampler1 = wampler(1), wampler2 = wampler(0.1))

write_json(
  list(
    versions = c(list(R = paste(R.version$major, R.version$minor, sep = ".")), sapply(
      c("mgcv", "MASS", "sandwich", "fixest", "car", "lmtest"), function(p) as.character(packageVersion(p)), simplify = FALSE
    )),
    rankings = rankings, flexible = flexible, errors = lapply(models, errors), diagnostics = diagnostics,
    nist = nist, tests = tests, absorbed = absorbed,
    contrasts = list(
      polynomial = unname(coef(lm(log(price) ~ ordered(sale_year), ames))),
      reference = unname(coef(lm(log(price) ~ relevel(factor(sale_year), ref = "2008"), ames)))
    ),
    intervals = sapply(c("prediction", "confidence"), function(kind) unname(predict(lm(price ~ quality + log(living_area), ames), new, interval = kind)), simplify = FALSE),
    box_tidwell = list(power = unname(prestige$result[, 1]), score = unname(prestige$result[, 2])),
    box_cox = list(power = profile$x[which.max(profile$y)], interval = range(profile$x[profile$y > max(profile$y) - qchisq(.95, 1) / 2]))
  ),
  "tests/reference/results.json", digits = I(17), auto_unbox = TRUE, pretty = 1
)

# A file with R's own types, and the labels that the haven package leaves on imported data.
labelled <- data.frame(
  size = factor(c("small", "large", NA), c("small", "large")), day = as.Date("2020-03-04") + 0:2,
  pay = structure(c(1.5, NA, 3), label = "Hourly pay"), count = c(1L, NA, 3L)
)
labelled$job <- structure(c(1, 2, 1), labels = c(Nurse = 1, Clerk = 2), class = c("haven_labelled", "vctrs_vctr", "double"))
saveRDS(labelled, "tests/reference/labelled.rds")
