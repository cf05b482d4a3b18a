"""The inputs of `coloc`, each as signals with their Bayes factors."""
