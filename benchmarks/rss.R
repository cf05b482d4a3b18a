# Usage: Rscript rss.R PREFIX...
# Runs susie_rss on each block of PREFIX.blocks.tsv (ID, Z, N, BLOCK), with LD from the fileset PREFIX.
# Writes PREFIX.peers.tsv, with each variant's PIP in `susie` and its credible set in CS.
calls <- sapply(0:255, function(byte) c(2, NA, 1, 0)[byte %/% 4^(0:3) %% 4 + 1])

for (prefix in commandArgs(TRUE)) {
  results <- read.delim(paste0(prefix, ".blocks.tsv"))
  ids <- read.table(paste0(prefix, ".bim"))$V2
  bed <- paste0(prefix, ".bed")
  bytes <- matrix(readBin(bed, "raw", file.size(bed))[-(1:3)], ncol = length(ids))
  n <- length(readLines(paste0(prefix, ".fam")))
  out <- data.frame(ID = results$ID, susie = 0, CS = 0)
  for (rows in split(seq_len(nrow(results)), results$BLOCK)) {
    x <- matrix(calls[, as.integer(bytes[, match(results$ID[rows], ids)]) + 1], ncol = length(rows))
    r <- crossprod(scale(x[1:n, ])) / (n - 1)
    fit <- try(susieR::susie_rss(results$Z[rows], r, n = median(results$N[rows]), check_prior = FALSE))
    if (inherits(fit, "try-error")) next
    out$susie[rows] <- fit$pip
    for (set in fit$sets$cs) out$CS[rows[set]] <- max(out$CS) + 1
  }
  write.table(out, paste0(prefix, ".peers.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
