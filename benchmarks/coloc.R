# Usage: Rscript coloc.R FIRST SECOND OUT [abf]
# Runs coloc.susie, or coloc.abf, on each block of FIRST.blocks.tsv and SECOND.blocks.tsv (ID, Z, N, BLOCK), with LD
# from the filesets of those prefixes. Writes the pairs' leads and H4 to OUT.
suppressMessages(library(coloc))
arguments <- commandArgs(TRUE)
calls <- sapply(0:255, function(byte) c(2, NA, 1, 0)[byte %/% 4^(0:3) %% 4 + 1])

datasets <- function(prefix) {
  results <- read.delim(paste0(prefix, ".blocks.tsv"))
  ids <- read.table(paste0(prefix, ".bim"))$V2
  bed <- paste0(prefix, ".bed")
  bytes <- matrix(readBin(bed, "raw", file.size(bed))[-(1:3)], ncol = length(ids))
  n <- length(readLines(paste0(prefix, ".fam")))
  lapply(split(results, results$BLOCK), function(block) {
    x <- matrix(calls[, as.integer(bytes[, match(block$ID, ids)]) + 1], ncol = nrow(block))[1:n, ]
    variance <- 1 / (block$N * apply(x, 2, var))
    ld <- crossprod(scale(x)) / (n - 1)
    dimnames(ld) <- list(block$ID, block$ID)
    list(snp = block$ID, beta = block$Z * sqrt(variance), varbeta = variance, N = block$N[1], sdY = 1, type = "quant", LD = ld)
  })
}

with_susie <- function(first, second) {
  # As runsusie does, but that stops at a fit that has not converged.
  fits <- lapply(list(first, second), function(data) {
    z <- setNames(data$beta / sqrt(data$varbeta), data$snp)
    annotate_susie(susieR::susie_rss(z, data$LD, n = data$N, check_prior = FALSE), data$snp, data$LD)
  })
  found <- coloc.susie(fits[[1]], fits[[2]])$summary
  if (is.null(found$PP.H4.abf)) NULL else data.frame(LEAD1 = found$hit1, LEAD2 = found$hit2, H4 = found$PP.H4.abf)
}

with_abf <- function(first, second) {
  lead <- function(data) data$snp[which.max(data$beta^2 / data$varbeta)]
  data.frame(LEAD1 = lead(first), LEAD2 = lead(second), H4 = coloc.abf(first, second)$summary[["PP.H4.abf"]])
}

method <- if (length(arguments) > 3) with_abf else with_susie
found <- do.call(rbind, Map(method, datasets(arguments[1]), datasets(arguments[2])))
write.table(found, arguments[3], sep = "\t", quote = FALSE, row.names = FALSE)
