# Usage: Rscript qtl.R PREFIX TRAITS.bed OUT
# Runs susieR on each trait's normal scores, within 1 Mb. Writes a row for each credible set.
arguments <- commandArgs(TRUE)
calls <- sapply(0:255, function(byte) c(2, NA, 1, 0)[byte %/% 4^(0:3) %% 4 + 1])
variants <- read.table(paste0(arguments[1], ".bim"))
samples <- read.table(paste0(arguments[1], ".fam"))$V2
bed <- paste0(arguments[1], ".bed")
x <- matrix(calls[, as.integer(readBin(bed, "raw", file.size(bed))[-(1:3)]) + 1], ncol = nrow(variants))
x <- x[seq_along(samples), ]
absent <- which(is.na(x), arr.ind = TRUE)
x[absent] <- colMeans(x, na.rm = TRUE)[absent[, 2]]
traits <- read.delim(arguments[2], check.names = FALSE)
values <- as.matrix(traits[, samples])

out <- data.frame(TRAIT = character(), VARIANTS = character())
for (row in seq_len(nrow(traits))) {
  near <- which(abs(variants$V4 - traits[row, 3]) <= 1e6)
  fit <- susieR::susie(x[, near], qnorm((rank(values[row, ]) - 0.5) / length(samples)), L = 10)
  for (set in fit$sets$cs) out[nrow(out) + 1, ] <- c(traits[row, 4], paste(variants$V2[near[set]], collapse = ","))
}
write.table(out, arguments[3], sep = "\t", quote = FALSE, row.names = FALSE)
