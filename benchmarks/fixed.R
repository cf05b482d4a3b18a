# Usage: Rscript fixed.R TABLE
# Prints three lines: effects and SEs from coxph, the same from glm, and the F and P of an interaction.
library(survival)
d <- read.table(commandArgs(TRUE), header = TRUE)
show <- function(values) cat(format(values, digits = 12), "\n")
terms <- c("a", "b", "z:a")
cox <- coxph(Surv(entry, time, event) ~ z + a + b + z:a + strata(centre), d)
show(coef(summary(cox))[terms, c(1, 3)])
show(coef(summary(glm(event ~ z + a + b + z:a, binomial, d)))[terms, 1:2])
lower <- lm(y ~ z + factor(a) + factor(b), d)
show(unlist(anova(lower, update(lower, ~ . + factor(a):factor(b)))[2, 5:6]))
