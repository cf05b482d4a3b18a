# Usage: Rscript peers.R METHOD,METHOD PREFIX...
# Writes PREFIX.peers.tsv for each PLINK fileset, with a score from each method for each variant.
#   susie: the PIP, and the credible set in CS; susie20 allows 20 signals
#   lasso, enet, bridge: the largest penalty at which the variant is in the model
arguments <- commandArgs(TRUE)
methods <- strsplit(arguments[1], ",")[[1]]
calls <- sapply(0:255, function(byte) c(2, NA, 1, 0)[byte %/% 4^(0:3) %% 4 + 1])
entry <- function(beta, penalty) apply(as.matrix(beta) != 0, 1, function(used) max(0, penalty[used]))

for (prefix in arguments[-1]) {
  y <- read.table(paste0(prefix, ".fam"))$V6 - 1
  out <- data.frame(ID = read.table(paste0(prefix, ".bim"))$V2)
  bed <- paste0(prefix, ".bed")
  bytes <- as.integer(readBin(bed, "raw", file.size(bed))[-(1:3)])
  x <- matrix(calls[, bytes + 1], ncol = nrow(out))[seq_along(y), ]
  absent <- which(is.na(x), arr.ind = TRUE)
  x[absent] <- colMeans(x, na.rm = TRUE)[absent[, 2]]

  if (any(c("susie", "susie20") %in% methods)) {
    fit <- susieR::susie(x, y, L = if ("susie" %in% methods) 10 else 20)
    out$susie <- fit$pip
    out$CS <- 0
    for (number in seq_along(fit$sets$cs)) out$CS[fit$sets$cs[[number]]] <- number
  }
  for (method in intersect(methods, c("lasso", "enet"))) {
    mixing <- if (method == "lasso") 1 else 0.5
    fit <- glmnet::glmnet(x, y, "binomial", alpha = mixing, lambda.min.ratio = 0.1)
    out[[method]] <- entry(fit$beta, fit$lambda)
  }
  if ("bridge" %in% methods) {
    genes <- read.delim(paste0(prefix, ".simulate.regions.tsv"))
    group <- as.integer(factor(genes$REGION[match(out$ID, genes$ID)]))
    fit <- grpreg::gBridge(x, y, group, "binomial", nlambda = 40, lambda.min = 0.03, eps = 0.01, warn = FALSE)
    out$bridge <- entry(fit$beta[-1, ], fit$lambda)
  }
  write.table(out, paste0(prefix, ".peers.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}
