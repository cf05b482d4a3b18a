"""Every program's results give the same signed z-scores, or the run says what it needs to know."""

import gzip
import logging
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from scipy.stats import norm

from gwasel import InputError
from gwasel.io import files
from gwasel.io.files import Inputs
from gwasel.io.results.distinct import read_without_panel
from gwasel.io.results.reading import Request, read_results
from tests.helpers import needs_plink, plink, read_rows, write_fileset, write_table
from tests.io.studies import N, harmonised, make_study, reasons, write_results

PLAIN = "ID={id} CHR=1 POS={pos} A1={e} A2={o} BETA={b} SE={se} P={p} N=5000"
PAN = "chr=1 pos={pos} ref={o} alt={e} "
VCF = "#CHROM=1 POS={pos} ID={id} REF={o} ALT={e} QUAL=. FILTER=PASS INFO=. "

# Each with what it gives besides z: a Frequency, N, Imputation quality.
LAYOUTS = {
    "MungeSumstats": (
        "FNI",
        "SNP={id} CHR=1 BP={pos} A1={o} A2={e} FRQ={f} BETA={b} SE={se} P={p} N=5000 INFO=0.75",
    ),
    "the same names, for A1": (
        "FN",
        "SNP={id} CHR=1 BP={pos} A1={e} A2={o} FRQ={f} BETA={b} SE={se} P={p} N=5000",
    ),
    "GCTA": ("FN", "SNP={id} A1={e} A2={o} freq={f} b={b} se={se} p={p} N=5000"),
    "MVP": (
        "FNI",
        "SNP_ID={id} chrom=1 pos={pos} ref={ref} alt={alt} ea={e} af={f} num_samples=5000 beta={b}"
        " sebeta={se} pval={p} r2=0.75 direction=NA",
    ),
    "daner": (
        "FNI",
        "CHR=1 SNP={id} BP={pos} A1={e} A2={o} FRQ_A_900=0.5 FRQ_U_9000={f} INFO=0.75 OR={ratio} SE={se}"
        " P={p} ngt=3 Nca=900 Nco=9000 Neff_half=2500",
    ),
    "GWAS-VCF": (
        "FNI",
        "#CHROM=1 POS={pos} ID={id} REF={o} ALT={e} QUAL=. FILTER=PASS INFO=. FORMAT=ES:SE:LP:AF:SS:SI:ID"
        " ieu-a-2={b}:{se}:{lp}:{f}:5000:0.75",
    ),
    "GWAS-VCF 1.1": (
        "FN",
        "#CHROM=1 POS={pos} ID={id} REF={o} ALT={e} QUAL=. FILTER=PASS INFO=. FORMAT=NS:NC:ES:SE:LP:AF"
        " EFO1=5000:0:{b}:{se}:{lp}:{f}",
    ),
    "deCODE": (
        "N",
        "Chrom=chr1 Pos={pos} Name=chr1:{pos}:{e}:{o} rsids=rs999,{id} effectAllele={e} otherAllele={o}"
        " Beta={b} Pval={p} minus_log10_pval={lp} SE={se} N=5000 ImpMAF={maf}",
    ),
    "GIANT 2018": (
        "FN",
        "CHR=1 POS={pos} SNP={id} Tested_Allele={e} Other_Allele={o} Freq_Tested_Allele_in_HRS={f} BETA={b}"
        " SE={se} P={p} N=5000",
    ),
    "GIANT 2014": (
        "FN",
        "MarkerName={id} Allele1={e} Allele2={o} Freq.Allele1.HapMapCEU={f} b={b} SE={se} p={p} N=5000",
    ),
    "GEMMA": (
        "F",
        "chr=1 rs={id} ps={pos} n_miss=77 allele1={e} allele0={o} af={f} beta={b} se={se} l_remle=4"
        " p_wald={p}",
    ),
    "SNPTEST": (
        "FNI",
        "alternate_ids=. rsid={id} chromosome=01 position={pos} alleleA={o} alleleB={e} info=0.75"
        " all_AA={none} all_AB={one} all_BB={two} all_total=5000 all_maf={maf} all_OR=7"
        " frequentist_add_pvalue={p} frequentist_add_info=1 frequentist_add_beta_1={b}"
        " frequentist_add_se_1={se} comment=NA",
    ),
    "eQTLGen": (
        "N",
        "Pvalue={p} SNP={id} SNPChr=1 SNPPos={pos} AssessedAllele={e} OtherAllele={o} Zscore={z}"
        " Gene=ENSG01 GeneSymbol=ABC GeneChr=1 GenePos=5 NrCohorts=34 NrSamples=5000",
    ),
    "tensorQTL": (
        "F",
        "phenotype_id=G variant_id=chr1_{pos}_{o}_{e}_b38 af={f} pval_nominal={p} slope={b} slope_se={se}",
    ),
    "GTEx": (
        "",
        "gene_id=G variant_id=1_{pos}_{o}_{e}_b37 maf={maf} pval_nominal={p} slope={b} slope_se={se}",
    ),
    "eQTL Catalogue": (
        "FNI",
        "molecular_trait_id=G chromosome=1 position={pos} ref={o} alt={e} variant=chr1_{pos}_{o}_{e}"
        " maf={maf} pvalue={p} beta={b} se={se} ac={copies} an=10000 r2=0.75 gene_id=G rsid={id}",
    ),
    "Pan-UKB, one population": (
        "F",
        "chr=1 pos={pos} ref={o} alt={e} af_EUR={f} beta_EUR={b} se_EUR={se} neglog10_pval_EUR={lp}"
        " low_confidence_EUR=false",
    ),
    "Pan-UKB, ln P": (
        "F",
        "chr=1 pos={pos} ref={o} alt={e} af_cases_meta=0.5 af_controls_meta={f} beta_meta={b} se_meta={se}"
        " pval_meta={ln} pval_heterogeneity=-1 beta_EUR=7 se_EUR=1 pval_EUR=-9 low_confidence_EUR=false",
    ),
    "Pan-UKB, plain P": (
        "F",
        "chr=1 pos={pos} ref={o} alt={e} af_AFR={f} beta_AFR={b} se_AFR={se} pval_AFR={p}"
        " low_confidence_AFR=false",
    ),
    "harmonised": (
        "F",
        "hm_rsid={id} hm_other_allele={o} hm_effect_allele={e} hm_beta=NA hm_odds_ratio={ratio}"
        " hm_effect_allele_frequency={f} other_allele={e} effect_allele={o} beta={minus_b}"
        " effect_allele_frequency={other_f} standard_error={se} p_value={p}",
    ),
    "harmonised alleles alone": (
        "",
        "hm_rsid={id} hm_other_allele={e} hm_effect_allele={o} other_allele={o} effect_allele={e} beta={b}"
        " standard_error={se}",
    ),
    "PLINK 2, with ALT's frequency": (
        "FN",
        "#CHROM=1 POS={pos} ID={id} REF={ref} ALT={alt} A1={e} ALT_FREQ={alt_f} TEST=ADD OBS_CT=5000"
        " BETA={b} SE={se} ERRCODE=.",
    ),
    "PLINK's meta-analysis": (
        "",
        "CHR=1 BP={pos} SNP={id} A1={e} A2={o} N=45 P={p} P(R)=0.5 BETA={b} BETA(R)=7",
    ),
    "an N of studies": ("", "SNP={id} A1={e} A2={o} N=12 BETA={b} SE={se}"),
    "FINEMAP, with a frequency": ("F", "rsid={id} allele1={o} allele2={e} freq={f} beta={b} se={se}"),
}  # fmt: skip


@pytest.fixture
def study():
    return make_study()


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_panels_a1_its_z_frequency_and_n(study, name):
    gives, layout = LAYOUTS[name]
    found = harmonised(write_results(study, layout, turns=True))
    assert found.statistics.z == pytest.approx(study.z)
    assert found.statistics.errors == pytest.approx(
        np.full(60, 0.02 if "{se}" in layout or "{b}" in layout else np.nan), nan_ok=True
    )
    for mark, values, expected in (
        ("F", found.study_frequency, study.frequency),
        ("N", found.statistics.samples, N),
        ("I", found.info, 0.75),
    ):
        assert values == pytest.approx(np.zeros(60) + (expected if mark in gives else np.nan), nan_ok=True)
    assert found.rsids.to_pylist() == study.ids and not len(found.excluded)


def test_the_log_says_which_column_took_which_role(study, caplog):
    with caplog.at_level(logging.INFO, "gwasel"):
        harmonised(write_results(study, LAYOUTS["MVP"][1]))
    assert "A1=ea, A2=the other of ref and alt" in caplog.text and "N=num_samples, FREQ=af" in caplog.text


def test_rsids_come_from_the_results_where_the_panel_has_none(study):
    write_fileset("panel", study.x, np.zeros(400), ids=["."] * 60)
    study.ids[4] = "NA"
    found = harmonised(write_results(study, PLAIN))
    assert found.rsids.to_pylist() == [*study.ids[:4], None, *study.ids[5:]]


OPEN = {
    "FINEMAP": ("rsid={id} allele1={o} allele2={e} maf={maf} beta={b} se={se}", "A1=allele2"),
    "a minor allele's frequency": (
        "rsid={id} allele1={o} allele2={e} freq={maf} beta={b} se={se}",
        "A1=allele2",
    ),
    "MungeSumstats without FRQ": ("SNP={id} CHR=1 BP={pos} A1={o} A2={e} BETA={b} SE={se}", "A1=A2"),
    "alleles only in IDs": ("SNP=1:{pos}:{e}:{o} BETA={b} SE={se}", "A1=ID:first"),
    "a frequency of the other allele": ("ID={id} EA={e} NEA={o} EAF={other_f} BETA={b} SE={se}", "A1=EA"),
    "misnamed alleles": ("ID={id} EA={o} NEA={e} EAF={f} BETA={b} SE={se}", "A1=NEA"),
}


@pytest.mark.parametrize("name", OPEN)
def test_an_effect_allele_in_doubt_is_asked_for(study, name):
    layout, answer = OPEN[name]
    with pytest.raises(InputError, match=r"effect allele.*--columns A1="):
        harmonised(write_results(study, layout))
    found = harmonised(columns=answer)
    assert found.statistics.z == pytest.approx(study.z)
    assert not (np.abs(found.study_frequency - study.frequency) > 1e-9).any()


def test_a_minor_frequency_under_another_name_does_not_turn_palindromes(study):
    major = int(study.frequency.argmax())
    write_fileset(
        "panel", study.x[:, :40], np.zeros(400), alleles=["A\tT" if j == major else "A\tG" for j in range(40)]
    )
    rows = {
        "ID": study.ids,
        "A1": "A" * 60,
        "A2": ["T" if j == major else "G" for j in range(60)],
        "Z": study.z,
    }
    rows = {name: list(values) for name, values in rows.items()} | {"N": [N] * 60}
    assert major < 40
    minor = np.minimum(study.frequency, 1 - study.frequency)
    assert reasons(harmonised(rows | {"freq": minor}))[study.ids[major]] == "ambiguous alleles"
    assert harmonised(rows | {"freq": study.frequency}).statistics.z == pytest.approx(study.z[:40])


def test_columns_names_what_is_unknown_and_overrules_what_is_known(study):
    write_results(
        study, "tag={id} up={e} down={o} BETA=7 SE=1 P=1e-9 women={b} error={se} N=99 people=5000", True
    )
    given = {"id": "tag", "A1": "up", "A2": "down", "BETA": "women", "SE": "ERROR", "N": "people"}
    found = harmonised(columns=given).statistics
    assert found.z == pytest.approx(study.z) and (found.samples == N).all()
    for columns, message in (
        (None, "no column ID.*--columns"),
        ("ID=tag,BETTA=women", "no role BETTA. Did you mean 'BETA'"),
        ("ID=tags", "no column 'tags'. Did you mean 'tag'"),
        ("ID", "must be ROLE=NAME"),
    ):
        with pytest.raises(InputError, match=message):
            harmonised(columns=columns)


def test_harmonised_and_original_columns_are_never_paired(study):
    with pytest.raises(InputError, match="cannot be paired"):
        harmonised(
            write_results(study, "hm_rsid={id} hm_effect_allele={e} hm_other_allele={o} beta={b} se=1")
        )
    write_results(study, LAYOUTS["harmonised"][1], True)
    assert harmonised(columns="BETA=beta").statistics.z == pytest.approx(study.z)
    with pytest.raises(InputError, match="cannot be paired"):
        harmonised(columns="BETA=beta,A1=hm_effect_allele")


def with_indels(study, pairs, results):
    """Both are A1 and A2 by variant; rs10 and rs11 share a position. The results have no IDs."""
    write_fileset(
        "panel", study.x, np.zeros(400), alleles=[pairs.get(j, "A G").replace(" ", "\t") for j in range(60)]
    )
    Path("panel.bim").write_text(Path("panel.bim").read_text().replace("\t11000\t", "\t10000\t"))
    effect, other = zip(*(results.get(j, "A G").split() for j in range(60)), strict=True)
    positions = np.where(np.arange(60) == 10, 10_000, 1000 * np.arange(1, 61))
    return {"CHR": [1] * 60, "POS": positions, "ALT": effect, "REF": other, "Z": study.z, "N": [N] * 60}


def test_indels_that_mirror_each_other_get_their_own_rows_or_none(study):
    mirrored = {9: "AT A", 10: "A AT"}
    rows = with_indels(study, mirrored, mirrored)
    assert harmonised(rows).statistics.z == pytest.approx(study.z)
    found = harmonised(with_indels(study, {20: "CA C"}, {20: "C CA"}))
    assert (reasons(found)["rs21"], reasons(found)["1:21000"]) == ("no result", "alleles disagree")
    # A panel whose A1 is the minor allele does not say which is REF.
    rows = with_indels(study, mirrored | dict.fromkeys(range(30, 45), "G A"), mirrored)
    assert {reasons(harmonised(rows))[name] for name in ("rs10", "rs11")} == {"ambiguous alleles"}


def test_indels_coded_i_and_d_are_the_longer_and_the_shorter(study):
    panel = {2: "AT A", 3: "C CTT", 4: "I D", 5: "GA G"}
    found = harmonised(with_indels(study, panel, {2: "I D", 3: "I2 D", 4: "T TA", 5: "R I", 6: "I D"}))
    assert found.statistics.z[2:6] == pytest.approx(study.z[2:6] * [1, -1, -1, -1])
    assert reasons(found)["1:7000"] == "alleles disagree"


def stack(*paths):
    first, *others = (Path(path).read_text() for path in paths)
    Path("results.tsv").write_text(first + "".join(text.partition("\n")[2] for text in others))


@pytest.mark.parametrize("column", ["molecular_trait_id", "phenotype_id", "tissue"])
def test_several_traits_are_not_merged(study, column):
    wanted = study.z.copy()
    write_results(study, f"{PLAIN} {column}=ENSG01.5", path="a")
    study.z = study.z[::-1]
    stack(write_results(study, f"{PLAIN} {column}=ENSG02.1", path="b"), "a")
    with pytest.raises(InputError, match=r"several traits.*--trait"):
        harmonised()
    columns = "TRAIT=tissue" if column == "tissue" else None
    assert harmonised(trait="ENSG01", columns=columns).statistics.z == pytest.approx(wanted)
    with pytest.raises(InputError, match=r"no results for 'ENSG03'.*ENSG02\.1"):
        harmonised(trait="ENSG03", columns=columns)


def test_a_nearest_gene_is_no_trait_and_a_repeat_for_each_rsid_no_other_result(study):
    stack(write_results(study, PLAIN + " gene=G{pos}", path="a"), "a")
    found = harmonised()
    assert found.statistics.z == pytest.approx(study.z) and set(reasons(found).values()) == {
        "repeated result"
    }


@pytest.mark.parametrize(
    "layout",
    [
        PAN + "beta_AFR=7 se_AFR=1 beta_EUR={b} se_EUR={se} low_confidence_EUR=false",
        "ID={id} ALLELE0={o} ALLELE1={e} BETA.EUR={b} SE.EUR={se} BETA.AFR=7 SE.AFR=1",
        VCF + "FORMAT=ES:SE:LP AFR=7:1:. EUR={b}:{se}:{lp}",
    ],
)
def test_traits_in_columns_are_chosen_by_name(study, layout):
    above = "##SAMPLE=<ID=EUR,TotalControls=4000,TotalCases=1000>\n"
    with pytest.raises(InputError, match=r"traits or populations .*--trait"):
        harmonised(write_results(study, layout, above=above))
    found = harmonised(trait="eur").statistics
    assert found.z == pytest.approx(study.z) and (found.samples == N).all() == ("FORMAT" in layout)


@needs_plink
def test_plinks_joint_models_are_refused_and_its_plain_one_is_read(study):
    people = [f"s{i + 1}" for i in range(400)]
    write_table("pheno", {"FID": people, "IID": people, "y": study.rng.normal(size=400) + study.x[:, 5]})
    write_table("covar", {"FID": people, "IID": people, "arm": [1, 2] * 200})
    command = ("--bfile", "panel", "--pheno", "pheno", "--covar", "covar", "--glm")
    for model, message in (
        ("interaction", "ADDxarm, from an interaction"),
        ("genotypic", "a genotypic model"),
    ):
        plink(*command, model)
        with pytest.raises(InputError, match=message):
            harmonised("p.y.glm.linear")
    plink(*command)
    rows = [row for row in read_rows("p.y.glm.linear") if row["TEST"] == "ADD"]
    expected = [float(row["T_STAT"]) * (1 if row["A1"] == "A" else -1) for row in rows]
    assert harmonised("p.y.glm.linear").statistics.z == pytest.approx(expected)


def test_tensorqtls_interaction_model_is_refused(study):
    with pytest.raises(InputError, match="not a marginal effect"):
        harmonised(write_results(study, "variant_id={id} b_g={b} b_g_se={se} pval_g={p} b_gi=0.1"))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("PLINK 2, with ALT's frequency", "\t.\n", "\tUNFINISHED\n"),
        ("SNPTEST", "\tNA\n", "\tmodel_not_fit\n"),
        ("GWAS-VCF", "PASS", "LowQual"),
    ],
)
def test_failed_fits_have_no_test(study, name, good, bad):
    path = Path(write_results(study, LAYOUTS[name][1]))
    path.write_text(path.read_text().replace(good, bad, 1))
    assert reasons(harmonised()) == {"rs1": "no usable test"}


@pytest.mark.parametrize(
    ("sizes", "p", "is_floor"),
    [((9, 9), 3.1e-6, False), ((9, 12), 3.1e-12, True), ((12, 12), 1e-20, True), ((12,), 2.2e-16, True)],
)
def test_a_tied_least_p_is_a_floor_only_if_perfect_ld_cannot_explain_it(sizes, p, is_floor):
    z = np.append(sizes, np.linspace(0.1, 3, 30))
    stated = np.where(np.arange(len(z)) < len(sizes), p, 2 * norm.sf(z))
    rows = {"ID": [f"v{j}" for j in range(len(z))], "BETA": z, "SE": np.ones(len(z)), "P": stated}
    found = read_results(Inputs(), rows).statistics
    assert found.tested[: len(sizes)] == pytest.approx(sizes if is_floor else [norm.isf(p / 2)] * 2)
    assert found.sizes == pytest.approx(found.tested)


def test_the_format_the_pieces_and_the_panel_change_nothing(study, monkeypatch):
    """Against the rows as they were written, among those of other variants."""
    count = 3000
    ours = np.sort(study.rng.choice(count, 60, replace=False))
    z, ids, positions = (
        study.rng.normal(size=count),
        np.char.add("x", np.arange(count).astype(str)).astype(object),
        10**6 + np.arange(count),
    )
    z[ours], ids[ours], positions[ours] = study.z, study.ids, 1000 * np.arange(1, 61)
    z[ours[7]], ids[ours[9]] = np.nan, "."
    rows = {"ID": ids, "CHR": [1] * count, "POS": positions, "A1": ["A"] * count, "A2": ["G"] * count}
    table = pa.table(rows | {"Z": pa.array(z, from_pandas=True), "P": 2 * norm.sf(abs(z)), "N": [N] * count})
    csv.write_csv(table, "a.csv")
    pq.write_table(table, "a.parquet", row_group_size=500)
    Path("a.csv.gz").write_bytes(gzip.compress(Path("a.csv").read_bytes()))
    Path("commas.csv").write_text(
        Path("a.csv").read_text().replace(",", ";").replace("0.", "0,").replace('"."', "NA").replace(".", ",")
    )
    monkeypatch.setattr(files, "_PIECE_BYTES", 9000)
    for source in ("a.csv", "a.csv.gz", "a.parquet", "commas.csv", table):
        assert read_results(Inputs(), source).statistics.z == pytest.approx(z, nan_ok=True)
        found = harmonised(source)
        assert found.statistics.z == pytest.approx(np.delete(study.z, 7))
        assert found.excluded["ID"].to_pylist() == ["rs8", *np.delete(ids, ours)]
        assert sorted(found.lost.sizes[:-1]) == pytest.approx(sorted(abs(np.delete(z, ours))))
    assert len(harmonised("a.csv", chr=1, to_bp=10**6 + 9).lost.labels) <= 11


def test_results_that_do_not_fit_in_memory_are_refused_early():
    count = 200_000
    pq.write_table(pa.table({"CHR": [1] * count, "POS": np.arange(count), "Z": np.ones(count)}), "a.parquet")
    with pytest.raises(InputError, match="more than the 321 MiB of --memory"):
        read_results(Inputs(memory=321), "a.parquet")
    assert len(read_results(Inputs(memory=400), "a.parquet")) == count


def test_results_stand_alone_as_their_own_variants(study):
    layout = LAYOUTS["eQTL Catalogue"][1]
    stack(
        write_results(study, layout, path="a"),
        "a",
        write_results(study, layout.replace("=G", "=H"), path="b"),
    )
    found = read_without_panel(Inputs(), "results.tsv", Request(trait="H"))
    assert found.sites.described().to_pylist()[1] == {
        "CHROM": "1",
        "POS": 2000,
        "ID": "rs2",
        "A1": "A",
        "A2": "G",
    }
    assert found.statistics.z == pytest.approx(study.z) and found.rsids.to_pylist() == study.ids
    both = read_without_panel(Inputs(), "results.tsv", Request(allows_several=True))
    assert both.traits.to_pylist() == ["G"] * 60 + ["H"] * 60
    with pytest.raises(InputError, match="which is the effect allele"):
        read_without_panel(Inputs(), write_results(study, LAYOUTS["MungeSumstats"][1]))
