"""Rows find their variants, whichever program wrote them."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import norm

import gwasel
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.plink import read_bim
from gwasel.io.sites.matching import about
from gwasel.io.sites.sumstats import read_sumstats
from gwasel.io.sites.variants import make_variants
from gwasel.io.tables.reading import read_table
from tests.helpers import DATA, cli, column, read_rows, write_fileset, write_table

CASES = DATA.parent / "cases"
Z = np.array([0.5, -1.25, 4, -2, 3, 6.5])

# {e} is the allele that the effect is for, and {o} the other.
LAYOUTS = {
    "plink1": "CHR=1 SNP={id} BP={pos} A1={e} A2={o} CHISQ={chi} P={p} OR={ratio}",
    "plink2": "#CHROM=1 POS={pos} ID=. REF={e} ALT={o} A1={e} TEST=ADD OR={ratio}"
    " LOG(OR)_SE=0.1 Z_STAT={z} P={p}",
    "regenie": "CHROM=1 GENPOS={pos} ID={id} ALLELE0={o} ALLELE1={e} BETA={b}"
    " SE=0.05 CHISQ={chi} LOG10P={lp}",
    "saige": "CHR=1 POS={pos} MarkerID={id} Allele1={o} Allele2={e} AF_Allele2=0.3 BETA={b} SE=0.1"
    " Tstat=77 p.value={p}",
    "bolt": "SNP={id} CHR=1 BP={pos} GENPOS=0.2 ALLELE1={e} ALLELE0={o} BETA={b} SE=0.1 P_BOLT_LMM_INF={p}",
    "fastgwa": "CHR=1 SNP={id} POS={pos} A1={e} A2={o} N=9 AF1=0.3 BETA={b} SE=0.1 P={p}",
    "metal": "MarkerName=1:{pos} Allele1={small_e} Allele2={small_o} Weight=9"
    " Zscore={z} P-value={p} Direction=+-",
    "ssf": "chromosome=1 base_pair_location={pos} effect_allele={e} other_allele={o} beta={b}"
    " standard_error=#NA p_value={p} rsid=#NA",
    "finngen": "#chrom=1 pos=7{pos} ref={o} alt={e} rsids=rs77,{id} pval={p} mlogp={lp} beta={b} sebeta=0.1",
    "neale": "variant=1:{pos}:{o}:{e} minor_allele=N beta={b} se=0.1 tstat={z} pval={p}",
    "regenie htp": "Name={id} Chr=1 Pos={pos} Ref={o} Alt={e} Effect={ratio} LCI_Effect=0.1 Pval={p}",
    "pan-ukb": "chr=1 pos={pos} ref={o} alt={e} beta_meta={b} se_meta=0.1 neglog10_pval_meta={lp} beta_EUR=7",
    "catalog": "hm_rsid={id} hm_other_allele={o} hm_effect_allele={e} hm_beta={b} effect_allele=A beta=7"
    " standard_error=0.1 p_value={p}",
    "z alone": "SNP={id} EA={e} NEA={o} z-score={z}",
}  # fmt: skip


def variants_of(path="small.bim"):
    return make_variants(path, read_bim(Inputs(), path), 22)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_programs_results_with_swaps_strands_and_other_alleles(small, layout):
    names, cells = zip(*(item.split("=") for item in LAYOUTS[layout].split()), strict=True)
    ways = [("AG", 1), ("GA", -1), ("TC", 1), ("CT", -1), ("AG", 1), ("GA", -1)]
    rows = [(j, alleles, sign * Z[j]) for j, (alleles, sign) in enumerate(ways)]
    rows += [(0, "AC", 9.0), (1, "TC", 9.0), (4, ("AT", "A"), 9.0)]
    lines = ["\t".join(names)]
    for j, (e, o), z in rows[::-1]:
        p = 2 * norm.sf(abs(z))
        values = {
            "id": f"rs{j + 1}",
            "pos": 1000 * (j + 1),
            "e": e,
            "o": o,
            "z": z,
            "b": z / 10,
            "chi": z * z,
        }
        values |= {
            "small_e": e.lower(),
            "small_o": o.lower(),
            "p": p,
            "lp": -np.log10(p),
            "ratio": np.exp(z / 10),
        }
        lines.append("\t".join(cells).format(**values))
    Path("other").write_text("\n".join(lines))
    found = read_sumstats(Inputs(), "other", variants_of())
    assert found.sizes * found.signs == pytest.approx(Z)


def test_ambiguous_pairs_match_without_a_sign_and_failed_rows_have_no_value(small):
    write_fileset("g", small.x, small.y, alleles=["A\tT", "C\tG", "0\tG", "A\tG", "A\tG", "A\tG"])
    rows = {"ID": ["rs1", "rs2", "rs3", "", "rs5", "rs6"], "CHR": [1, 1, 1, 1, "NA", 1]}
    rows |= {"POS": [1000, 2000, 3000, 4000, "NA", 6000], "A1": list("AGAAAA"), "A2": list("TCGGGG")}
    write_table("other", rows | {"BETA": [1, 2, 3, 4, 5, "-inf"], "SE": [1, 1, 1, 1, 1, "nan"]})
    found = read_sumstats(Inputs(), "other", variants_of("g.bim"))
    assert found.sizes == pytest.approx([1, 2, 3, 4, 5, np.nan], nan_ok=True)
    assert found.signs.tolist() == [0, 0, 0, 1, 1, 0]


def test_positions_of_another_build_do_not_match_by_chance():
    rng = np.random.default_rng(1)
    Path("g.bim").write_text("".join(f"1 v{p} 0 {p} A G\n" for p in np.unique(rng.integers(1, 10**6, 3000))))
    write_table("other", {"CHR": [1] * 5000, "BP": rng.integers(1, 10**6, 5000), "Z": rng.normal(size=5000)})
    with pytest.raises(InputError, match="genome build"):
        read_sumstats(Inputs(), "other", variants_of("g.bim"))


def test_positions_as_pandas_and_spreadsheets_write_them(small):
    write_table("other", {"CHR": ["1.0", "1.0", ""], "BP": ["1000.0", "2e+03", ""], "Z": [1, 2, 3]})
    assert read_sumstats(Inputs(), "other", variants_of()).sizes[:2].tolist() == [1, 2]
    write_table("other", {"CHR": [1], "BP": ["1,000"], "Z": [1]})
    with pytest.raises(InputError, match="mark for thousands"):
        read_sumstats(Inputs(), "other", variants_of())


def test_parquet_tables_are_read_as_text_ones(small):
    marks = {"CHR": [1] * 6, "BP": np.arange(6, 0, -1) * 1000.0, "score": Z, "skipped": Z * Z}
    pq.write_table(pa.table(marks), "marks.parquet")
    pq.write_table(pa.table({"IID": small.samples, "ill": small.y == 1}), "pheno.parquet")
    options = {"annot_name": "score", "annot_raw": True, "write_annot": True, "iterations": 50}
    result = gwasel.ibmu("small", pheno="pheno.parquet", annot="marks.parquet", **options)
    assert column(result.annot, "score").tolist() == Z[::-1].tolist()
    assert result.manifest["data"]["cases"] == small.y.sum()


GENES = {
    "a.bed": "track name=a\nchr1\t999\t3000\tcafé x\n# more\ntrack name=b\nchrX\t4999\t6000\tcafe\u0301 x\n",
    "a.tsv": "seqnames start end gene\n1 1000 3000 'café x'\nX 5000 6000 'café x'\n".replace("'", '"'),
    "a.loc": "501\t1\t1000\t3000\t+\tcafé x\n502\tX\t5000\t6000\t-\tcafé x\n",
    "a.gtf": "".join(
        f'{c}\tlab\t{kind}\t{s}\t{e}\t.\t+\t.\tgene_id "G"; gene_name "café x";\n'
        for c, kind, s, e in (("1", "gene", 1000, 3000), ("1", "exon", 1, 9000), ("X", "gene", 5000, 6000))
    ),
    "a.gff3": "##gff-version 3\n1\tl\tgene\t1000\t3000\t.\t+\t.\tID=g;Name=café x\n"
    "X\tl\tncRNA_gene\t5000\t6000\t.\t+\t.\tID=h;Name=café x\n",
}


@pytest.mark.parametrize("name", GENES)
def test_every_layout_of_intervals_holds_its_first_and_last_base(small, name):
    write_fileset("g", small.x, small.y, chromosomes=["1", "1", "1", "1", "PAR1", "PAR1"])
    Path(name).write_text(GENES[name], "utf-8")
    (region,) = gwasel.bmu("g", regions=name).regions.to_pylist()
    assert list(region.values())[:2] == ["café x", 5]


USUAL = [0.5, 1, 4, 1.5, 0.2, 2, 0.8, 2.5]
EXPECTED = {
    "annot-no-match-build": "genome build",
    "annot-parquet": "Using 1 annotation: open",
    "annot-repeated-id": [0, 0, 1, 0, 0, 0, 0, 1],
    "bed-two-tracks": {f"{a} {b}": "2" for a in ("weak", "strong") for b in ("promoter", "enhancer")},
    "bim-negative-position": "Dropped 2 variants (negative position)",
    "covar-reference-level": "The first is the reference",
    "fam-all-zero": "Give the outcome with --pheno",
    "fam-extra-columns": "30 cases, 30 controls",
    "pheno-eid": "60 samples (bmi",
    "plink-assoc-inf-se": np.sqrt([0.06028, 0.05134, 20.44, 0.1698, 4.04]).tolist(),
    "regenie-firth-chisq": [0.5, 1, 4, 1.5, 4],
    "regenie-test-fail": [0.5, 1, 4, 1.5, 1.757143],
    "regions-gene-first": {"GENA": "3", "GENB": "3", "GENC": "1"},
    "regions-gtf": {"GENA": "3", "GENB": "3"},
}


@pytest.mark.parametrize(
    "folder", sorted(path.parent for path in CASES.glob("*/cmd")), ids=lambda path: path.name
)
def test_reported_cases(folder):
    for file in folder.iterdir():
        shutil.copyfile(file, file.name)
    refused = folder.name in ("annot-no-match-build", "fam-all-zero")
    printed = cli(*shlex.split(Path("cmd").read_text())[1:], status=2 * refused)
    expected = EXPECTED.get(folder.name, USUAL)
    if isinstance(expected, str):
        assert expected in printed
    elif isinstance(expected, dict):
        assert dict(list(row.values())[:2] for row in read_rows("out.bmu.regions.tsv")) == expected
    else:
        values = [float(list(row.values())[-1]) for row in read_rows("out.ibmu.annot.tsv")]
        assert values[: len(expected)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["long.tsv", "long.parquet"])
def test_a_long_table_is_read_in_pieces_without_the_rows_of_other_variants(small, name):
    count = 500_000
    ids, values = np.char.add("other_variant_", np.arange(count).astype(str)), np.zeros(count)
    ids[(ours := np.linspace(0, count - 1, 6).astype(int))], values[ours] = small.ids, Z
    write_table("long.tsv", {"ID": ids, "score": values})
    pq.write_table(pa.table({"ID": ids, "score": values}), "long.parquet")
    table = read_table(Inputs(), name, ("ID",), wanted=about(variants_of()))
    assert len(table) + table.skipped == count and table.skipped > 100_000
    used = gwasel.ibmu("small", annot=name, annot_raw=True, write_annot=True).annot
    assert column(used, "score").tolist() == Z.tolist()
    with open("long.tsv", "a") as file:
        file.write("rs1\t2\t3\n")
    with pytest.raises(InputError, match=f"line {count + 2}: 3 fields"):
        read_table(Inputs(), "long.tsv", ("ID",))


@pytest.mark.parametrize(
    ("header", "row", "size"),
    [
        ("Effect StdErr P-value", "0.0070 0.0001 2.16e-545", 50),
        ("BETA SE P_BOLT_LMM_INF P_BOLT_LMM", "0.6 0.1 2.0E-09 5.6E-10", 6.2),
        ("BETA SE P CONVERGE", "0.6 0.1 2.0E-09 0", np.nan),
        ("BETA.Y1 SE.Y1 LOG10P.Y1 EXTRA", "0.6 0.1 NA NA", np.nan),
    ],
)
def test_tiny_and_failed_tests(small, header, row, size):
    Path("s.txt").write_text(
        f"SNP {header}\nrs1 {row}\nrs2 0.0001 1 0.9999{' 1' * (header.count(' ') > 2)}\n"
    )
    assert read_sumstats(Inputs(), "s.txt", variants_of()).sizes[0] == pytest.approx(size, 0.01, nan_ok=True)
