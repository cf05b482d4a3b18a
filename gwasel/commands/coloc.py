"""`coloc`."""

from gwasel.commands.flags import command
from gwasel.options.coloc import ColocOptions

coloc = command(
    ColocOptions,
    "Tell whether two traits share a causal variant.\n\nCompares every pair of nearby signals of two inputs,"
    " such as a GWAS and an expression study.",
    "gwasel coloc --first results/gwas.bmu --second results/genes.qtl --out results/gwas",
)
