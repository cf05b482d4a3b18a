# Usage: Rscript susie.R L PREFIX...
# Runs susieR on each PLINK fileset, and writes PREFIX.susie.tsv: each variant's PIP and credible set.
arguments <- commandArgs(TRUE)
for (prefix in arguments[-1]) {
  fam <- read.table(paste0(prefix, ".fam"))
  ids <- read.table(paste0(prefix, ".bim"))$V2
  bed <- paste0(prefix, ".bed")
  bytes <- as.integer(readBin(bed, "raw", file.size(bed))[-(1:3)])
  calls <- sapply(0:255, function(byte) c(2, NA, 1, 0)[byte %/% 4^(0:3) %% 4 + 1])
  x <- matrix(calls[, bytes + 1], ncol = length(ids))[seq_len(nrow(fam)), ]
  absent <- which(is.na(x), arr.ind = TRUE)
  x[absent] <- colMeans(x, na.rm = TRUE)[absent[, 2]]
  fit <- susieR::susie(x, fam$V6, L = as.integer(arguments[1]))
  set <- rep(0, length(ids))
  for (number in seq_along(fit$sets$cs)) set[fit$sets$cs[[number]]] <- number
  write.table(data.frame(ID = ids, PIP = fit$pip, CS = set), paste0(prefix, ".susie.tsv"),
              sep = "\t", quote = FALSE, row.names = FALSE)
}
