"""What other programs call their columns. This is data alone; `roles` applies it.

Names are in upper case, without a leading #. Of several that a file has, the first listed counts.
"""

from typing import NamedTuple


def _words(**roles: str) -> dict[str, tuple[str, ...]]:
    return {role: tuple(names.split()) for role, names in roles.items()}


NAMES = _words(
    ID="ID SNP RSID VARIANT_ID MARKERNAME MARKERID SNPID RSIDS VARIANT SNP_ID RS_ID RS_NUMBER",
    CHR="CHROM CHR CHROMOSOME SEQNAMES",
    POS="POS BP GENPOS BASE_PAIR_LOCATION POSITION",
    # Only the names that say which allele the effect is for. `PAIRS` has the others.
    A1="EFFECT_ALLELE EA EFFECTALLELE TESTED_ALLELE ASSESSEDALLELE CODED_ALLELE",
    A2="OTHER_ALLELE NEA OA OTHERALLELE NON_EFFECT_ALLELE NONEFFECT_ALLELE NONCODED_ALLELE NON_CODED_ALLELE",
    REF="REF",
    BETA="BETA EFFECT B SLOPE LOG_ODDS LOGOR",
    OR="OR ODDS_RATIO HAZARD_RATIO",
    SE="SE STANDARD_ERROR LOG(OR)_SE STDERR STD_ERR SEBETA SLOPE_SE B_SE STDERRLOGOR",
    # SAIGE's Tstat is a score, not a z, so that name is left out.
    Z="Z_STAT T_STAT Z ZSCORE Z-SCORE Z_SCORE STAT Z_OR_F_STAT T_OR_F_STAT",
    CHISQ="CHISQ CHISQ_BOLT_LMM CHISQ_BOLT_LMM_INF",
    P="P P_VALUE P-VALUE P.VALUE PVAL PVALUE P_BOLT_LMM P_BOLT_LMM_INF PVAL_NOMINAL",
    LOG10P="LOG10P LOG10_P NEG_LOG10_P NEG_LOG_10_P_VALUE MLOGP LOG(P) NEGLOG10_PVAL MINUS_LOG10_PVAL",
    HALF_N="NEFF_HALF NEFFDIV2",
    N="N_EFF NEFF N OBS_CT NMISS N_COMPLETE_SAMPLES TOTALSAMPLESIZE N_TOTAL NUM_SAMPLES N_SAMPLES NRSAMPLES"
    " SAMPLESIZE N_OBS WEIGHT",
    N_CASES="N_CASE N_CASES NCAS NCA N_CAS N.CASES NUM_CASES N_EVENT",
    N_CONTROLS="N_CTRL N_CONTROLS NCON NCO N_CON N.CONTROLS NUM_CONTROLS N_CENSOR",
    FREQ="EFFECT_ALLELE_FREQUENCY EAF EFFECTALLELEFREQ FREQ_TESTED_ALLELE FREQ_TESTED_ALLELE_IN_HRS A1_FREQ"
    " A1FREQ AF1 FREQ1 FREQ_A1 HRC_FRQ_A1 FREQ.ALLELE1.HAPMAPCEU FREQ1.HAPMAP AF_ALLELE2 AF_ALT ALT_FREQ AAF"
    " AF FREQ FRQ AF_CONTROLS FCON",
    INFO="INFO IMPINFO IMPUTATIONINFO INFO_SCORE MACH_R2 RSQ",
    TRAIT="MOLECULAR_TRAIT_ID PHENOTYPE_ID TRAIT PHENOTYPE",
    TEST="TEST",
    # Marks of a failed fit.
    ERROR="ERRCODE",
    CONVERGED="CONVERGE",
)

SIGNED = ("BETA", "OR", "Z")
STATISTICS = (*SIGNED, "SE", "CHISQ", "P", "LOG10P")
FOR_ONE_ALLELE = ("A1", "A2", *SIGNED, "FREQ")
NUMERIC = (*STATISTICS, "N", "HALF_N", "TWICE_N", "N_CASES", "N_CONTROLS", "FREQ", "COPIES", "CONVERGED")
CHOOSABLE = (
    *("ID", "CHR", "POS", "A1", "A2", "REF"),
    *STATISTICS,
    *("N", "N_CASES", "N_CONTROLS", "FREQ", "INFO", "TRAIT", "TEST"),
)
"""The roles that --columns can give."""


class Pair(NamedTuple):
    """Two columns of alleles. By convention effects are for the first, unless programs differ."""

    first: str
    second: str
    programs_differ: bool = False


PAIRS = (
    Pair("A1", "A2"),  # PLINK 1, fastGWA, GCTA's .ma, daner
    Pair("A1", "A0"),
    Pair("ALLELE1", "ALLELE0"),  # regenie, BOLT-LMM, GEMMA
    Pair("ALLELE1", "ALLELE2", True),  # METAL's first, SAIGE's second, and either in FINEMAP
    Pair("ALLELEB", "ALLELEA", True),
    Pair("ALLELE_B", "ALLELE_A", True),
    Pair("ALT", "REF"),  # FinnGen, Pan-UKB, GWAS-VCF, the eQTL Catalogue
)

FREQUENCY_OF = _words(
    A1="A1_FREQ A1FREQ AF1 FREQ1 FREQ_A1 HRC_FRQ_A1",
    ALLELE1="A1FREQ FREQ1 FREQ.ALLELE1.HAPMAPCEU FREQ1.HAPMAP",
    ALLELE2="AF_ALLELE2",
    ALT="AF_ALT ALT_FREQ AAF",
)
"""Frequencies whose names tie them to a column of alleles. The others are the effect allele's."""

MUNGED = ("SNP", "CHR", "BP", "A1", "A2")
"""How MungeSumstats begins a header. Its effects are for A2, though others' with these names are for A1."""

HARMONISED = "HM_"
"""Marks the GWAS Catalog's harmonised columns, which stand beside the submitter's own."""


class Layout(NamedTuple):
    """A program whose names mean something that they need not mean elsewhere."""

    name: str
    marks: tuple[str, ...]  # patterns, each of which one column must match
    roles: dict[str, tuple[str, ...]]  # patterns that go before `NAMES`; with none, no column has the role
    refusal: str = ""


LAST_OF_ID, FIRST_OF_ID = "ID:LAST", "ID:FIRST"
"""In place of a column: one of the alleles of an ID such as 1:1000:G:A."""

LAYOUTS = (
    Layout("SAIGE", ("A[FC]_ALLELE2", "ALLELE2"), _words(A1="ALLELE2")),
    Layout(
        "METAL",
        ("ALLELE1", "ALLELE2", r"FREQ1.*|FREQ\.ALLELE1.*|DIRECTION|STDERR|WEIGHT|P-VALUE"),
        _words(A1="ALLELE1"),
    ),
    Layout("PLINK's --meta-analysis", (r"P\(R\)",), _words(N="")),  # its N counts studies
    Layout("regenie", ("EXTRA", "LOG10P"), _words(REMARK="EXTRA")),
    Layout("regenie's --htp", ("LCI_EFFECT",), _words(ID="NAME", LOWER="LCI_EFFECT", INFO="")),
    Layout("daner", (r"FRQ_U_\d+",), _words(FREQ=r"FRQ_U_\d+")),
    Layout("GEMMA", ("RS", "PS"), _words(ID="RS", POS="PS", P="P_WALD P_LRT P_SCORE")),
    Layout(
        "SNPTEST",
        ("ALLELE_?B", ".*FREQUENTIST_.*"),
        _words(
            ID="RSID ALTERNATE_IDS",
            A1="ALLELE_?B",
            BETA=".*FREQUENTIST_ADD.*_BETA_1.*",
            SE=".*FREQUENTIST_ADD.*_SE_1.*",
            P=".*FREQUENTIST_ADD.*_PVALUE",
            N="ALL_TOTAL",
            NO_COPY="ALL_AA",
            ONE_COPY="ALL_AB",
            TWO_COPIES="ALL_BB",
            ERROR="COMMENT",
        ),
    ),
    Layout("deCODE", ("NAME", "RSIDS", "EFFECTALLELE"), _words(ID="RSIDS NAME")),
    Layout("the Million Veteran Program", ("SNP_ID", "EA", "NUM_SAMPLES"), _words(INFO="R2")),
    Layout("the Neale lab", ("VARIANT", "MINOR_ALLELE"), _words(A1=LAST_OF_ID)),
    Layout(
        "Pan-UKB", ("CHR", "POS", "REF", "ALT", "LOW_CONFIDENCE_.+|BETA_META.*"), _words(MAY_BE_LOG="PVAL")
    ),
    Layout(
        "GWAS-VCF",
        ("ES", "LP", "FILTER"),
        _words(BETA="ES", LOG10P="LP", Z="EZ", N="SS", INFO="SI", ERROR="FILTER"),
    ),
    Layout("eQTLGen", ("SNPCHR", "SNPPOS"), _words(CHR="SNPCHR", POS="SNPPOS", TRAIT="GENE GENESYMBOL")),
    Layout(
        "the eQTL Catalogue",
        ("MOLECULAR_TRAIT_ID",),
        _words(TRAIT="MOLECULAR_TRAIT_ID GENE_ID", TWICE_N="AN", COPIES="AC", INFO="R2"),
    ),
    Layout(
        "tensorQTL",
        ("B_GI",),
        {},
        "holds a model with an interaction, in which b_g is not a marginal effect. Give the results of a run"
        " without one.",
    ),
    Layout(
        "tensorQTL or GTEx",
        ("VARIANT_ID", "SLOPE|B_SE"),
        _words(A1=LAST_OF_ID, POS="VARIANT_POS", TRAIT="PHENOTYPE_ID GENE_ID"),
    ),
)
