"""Against PLINK itself, on the example, so that no public data is needed."""

import numpy as np
import pytest

import gwasel
from tests.helpers import EXAMPLE, column, needs_plink, plink, read_rows, sets_of

pytestmark = needs_plink


def test_the_plain_tables_statistic_is_boosts():
    plink(
        "--bfile", EXAMPLE, "--allow-no-sex", "--fast-epistasis", "boost", "--epi1", 1e-4, program="plink1.9"
    )
    theirs = np.genfromtxt("p.epi.cc", names=True, dtype=None, encoding="utf-8")
    theirs = theirs[theirs["STAT"] > 20]  # it also lists pairs that only passed its screen
    table = gwasel.synergy_scan(EXAMPLE, background="none", top=3000).interactions
    ours = dict(zip(sets_of(table), column(table, "TABLE_STAT"), strict=True))
    assert len(theirs) > 10
    assert [ours[pair] for pair in theirs[["SNP1", "SNP2"]].tolist()] == pytest.approx(
        theirs["STAT"], abs=0.01
    )


@pytest.mark.parametrize(
    ("how", "source"),
    [
        (["--make-pgen"], {"pfile": "p"}),
        (["--export", "vcf", "bgz", "id-paste=iid"], {"vcf": "p.vcf.gz"}),
        (["--export", "bgen-1.3", "ref-first"], {"bgen": "p.bgen", "sample": "p.sample"}),
        (["--export", "ind-major-bed"], {"bfile": "p"}),
    ],
)
def test_what_plink_exports_gives_the_same_scan(how, source):
    if "bfile" in source:
        pytest.importorskip("pandas_plink")
    plink("--bfile", EXAMPLE, "--chr", 1, *how)
    options = {"background": "none", "pheno": np.loadtxt(f"{EXAMPLE}.fam", usecols=5), "chr": 1, "top": 50}
    expected, found = (gwasel.synergy_scan(**files, **options) for files in ({"bfile": EXAMPLE}, source))
    assert sets_of(found.interactions) == sets_of(expected.interactions)
    assert np.allclose(column(found.interactions, "STAT"), column(expected.interactions, "STAT"))


def test_marginal_tests_of_a_quantity_are_glms():
    rng, people = np.random.default_rng(0), np.loadtxt(f"{EXAMPLE}.fam", str)
    y = people[:, 5].astype(float) + rng.standard_normal(len(people))
    np.savetxt("y", np.column_stack([people[:, :2], y]), "%s", header="FID IID y", comments="#")
    plink(
        "--bfile",
        EXAMPLE,
        "--chr",
        1,
        "--fill-missing-a2",
        "--allow-no-sex",
        "--make-bed",
        program="plink1.9",
        out="full",
    )
    plink("--bfile", "full", "--pheno", "y", "--glm", "allow-no-covars", "omit-ref")
    ours = gwasel.bmu("full", pheno="y", polygenic="none", transform="none", seed=1).variants
    theirs = {row["ID"]: float(row["BETA"]) for row in read_rows("p.y.glm.linear")}
    assert column(ours, "MARGINAL_BETA") == pytest.approx(
        [theirs[name] for name in column(ours, "ID")], abs=1e-3
    )
