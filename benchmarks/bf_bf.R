# Usage: Rscript bf_bf.R FILE COUNT OUT
# FILE holds COUNT pairs as doubles: a number of variants, and then each signal's log Bayes factors.
# Writes the CPU seconds that the calls of coloc.bf_bf took, and then each H4.
suppressMessages(library(coloc))
arguments <- commandArgs(TRUE)
input <- file(arguments[1], "rb")
pairs <- lapply(seq_len(as.integer(arguments[2])), function(pair) {
  count <- readBin(input, "double")
  lapply(1:2, function(side) setNames(readBin(input, "double", count), paste0("v", seq_len(count))))
})
took <- system.time(h4 <- sapply(pairs, function(pair) coloc.bf_bf(pair[[1]], pair[[2]])$summary$PP.H4.abf))
writeLines(as.character(c(sum(took[1:2]), h4)), arguments[3])
