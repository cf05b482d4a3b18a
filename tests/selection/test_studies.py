"""Fine-mapping several studies."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gwasel
from gwasel.core.errors import InputError, Interrupted
from gwasel.core.predictors import Correlations
from gwasel.run.threads import Threads
from gwasel.selection.model.joint import Joint, Patterns, Sharing, pattern_names
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.posterior.averaging import Given, average
from gwasel.selection.posterior.blocks import sums_for
from gwasel.selection.sampling.draws import HEAD, MEMBER
from gwasel.selection.sampling.worker import Worker
from tests.helpers import cli, column, linked_genotypes, read_rows, tables, write_table
from tests.reference import studies as reference

QUICK = {"seed": 1, "iterations": 100, "chains": 2, "threads": 1, "tolerance": 0.02}


def correlations(rng, count, p):
    links = np.linspace(0.97, 0.6, count)
    return np.array([np.corrcoef(linked_genotypes(rng, 400, p, link).T) for link in links])


@pytest.mark.parametrize(("count", "strength"), [(2, 1), (3, 1), (7, 1), (7, 12)])
def test_the_kernels_against_normal_densities(count, strength):
    rng, p, scale = np.random.default_rng(count), 19, 0.7 * strength
    ld, errors = correlations(rng, count, p), rng.uniform(0.3, 1, (count, p))
    errors[0, 3] = errors[1, 11] = np.inf  # they do not vary there
    z = np.einsum("kij,kj->ki", np.linalg.cholesky(ld), rng.standard_normal((count, p)))
    z += ld[:, 3] * strength / errors[:, 3:4]
    grams = (ld / errors[:, None] / errors[:, :, None]).astype("f4")
    parts = [
        Independent(
            bounds=np.array([0, p]), scores=(own / se).astype("f4"), diagonal=(se**-2).astype("f4"),
            grams=[lambda first, stop, gram=gram: gram[first:stop]],
            units=np.ones(1), variances=np.zeros(p),
        )
        for own, gram, se in zip(z, grams, errors, strict=True)
    ]  # fmt: skip
    sharing, each = Sharing(0.9, rng.dirichlet(np.ones(count + 2))), count + 2
    terms = Patterns(Correlations(ld[0], np.arange(p), 400), pattern_names(tuple("abcdefg"[:count])))
    joint = Joint.of(parts, np.empty(0, int), 1, sharing)
    worker = Worker(Study(terms, Slab(np.array([scale])), joint, Prior(Annotations(), p, False), 9))
    kinds = reference.patterns(0.9, count)

    def evidence(model):
        covariances = {term // each: scale**2 * kinds[term % each] for term in model}
        prior = sum(np.log(each * sharing.shares[term % each]) for term in model)
        return reference.log_density(z, ld, errors, covariances) + prior

    model, expected = [3 * each, 4 * each + 3, 11 * each + 1], np.zeros(p * each)
    assert worker.evidence(np.array(model), 0)[0] == pytest.approx(evidence(model) - evidence([]), rel=1e-4)
    for base in (model, *([term for term in model if term != out] for out in model)):
        free = [term for term in range(p * each) if term // each not in [member // each for member in base]]
        logs = np.array([evidence(base), *(evidence([*base, term]) for term in free)])
        expected[free] += np.exp(logs - np.logaddexp.reduce(logs))[1:]
    heads, members = np.zeros(1, HEAD), np.zeros(3, MEMBER)
    heads["size"], members["term"], first = 3, model, np.zeros(1, np.int64)
    given = Given(
        heads, first, members, first, np.zeros((1, p * each), "f4"), np.empty((0, 1), "f4"), np.empty((0, 2))
    )
    worker.begin(0, rng)
    average(0, 1, False, given, sums := sums_for(p * each, 1, np.empty((0, 1), "f4")), *worker.quadratic)
    np.testing.assert_allclose(sums.chances[0], expected, rtol=5e-3, atol=1e-6)


@pytest.mark.parametrize("sampler", ["informed", "enumerate"])
def test_pips_against_every_model(sampler):
    """One study lacks a result, one lacks a variant, and one counts the other allele."""
    rng, p = np.random.default_rng(3), 4
    ld, frequency = correlations(rng, 3, p), rng.uniform(0.2, 0.8, (3, p))
    frequency[0] = 0.5  # a matrix does not tell that of a variant without a result
    frequency[:, 1] = 0.5
    errors = (2e8 * frequency * (1 - frequency)) ** -0.5
    z = 2.5 * ld[:, 1] + np.einsum("kij,kj->ki", np.linalg.cholesky(ld), rng.standard_normal((3, p)))
    z[0, 1] = z[2, 3] = np.nan
    for k, alleles in enumerate(["AG", "GA", "AG"]):
        seen, sign = np.flatnonzero(np.isfinite(z[k])), 1 if alleles == "AG" else -1
        named = seen if k else np.arange(p)
        names = [f"rs{j}_{alleles[0]}_{alleles[1]}" for j in named]
        write_table(f"ld{k}.tsv", dict(zip(names, ld[k][np.ix_(named, named)], strict=True)))
        columns = {"ID": [f"rs{j}" for j in seen], "A1": alleles[0] * len(seen), "A2": alleles[1] * len(seen)}
        columns |= {"BETA": sign * (z * errors)[k, seen], "SE": errors[k, seen]}
        write_table(f"z{k}.tsv", columns | {"A1_FREQ": 0.5 + sign * (frequency[k, seen] - 0.5)})
    listed = {"NAME": list("abc"), "SUMSTATS": [f"z{k}.tsv" for k in range(3)], "N": [10**8] * 3}
    listed |= {"LD": [f"ld{k}.tsv" for k in range(3)], "PANEL_SIZE": [10**8] * 3}
    errors[2, 3], scales = np.inf, (2e-4, 5e-4)
    run = gwasel.bmu(
        studies=listed, sampler=sampler, prior_sd=scales, baseline="fixed", polygenic="none", seed=1,
        tolerance=0.002,
    )  # fmt: skip
    results = run.manifest["results"]
    shares = list(results["effect_patterns"].values())
    expected = reference.pips(z, ld, errors, scales, results["effect_correlation"]["median"], shares)
    assert column(run.variants, "ID").tolist() == ["rs0", "rs1", "rs2", "rs3"]
    assert 0.1 < expected.max() < 0.95
    np.testing.assert_allclose(
        column(run.variants, "PIP"), expected, atol=0.004 if sampler == "informed" else 1e-5
    )


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    gwasel.simulate(
        design="studies", samples=2000, variants=1280, causal=6, specific=1, odds_ratio=1.6, min_maf=0.2,
        pheno_type="quantitative", panel=2100, seed=2, out=folder / "s",
    )  # fmt: skip
    return folder


@pytest.fixture
def listed(simulated):
    """The table of studies, whose files are copied into the working directory."""
    shutil.copytree(simulated, ".", dirs_exist_ok=True)
    return "s.simulate.studies.tsv"


@pytest.fixture(scope="module")
def plain(simulated):
    return gwasel.bmu(studies=simulated / "s.simulate.studies.tsv", out=simulated / "plain", **QUICK)


def edit(study, change):
    """Rewrites a study's results. `change` gives each row's new cells, or None to drop it."""
    path = f"s.simulate.pop{study}.tsv"
    rows = [row for row in map(change, read_rows(path)) if row]
    write_table(path, {name: [row[name] for row in rows] for name in rows[0]})


def times(factor, *names):
    return lambda row: row | {name: float(row[name]) * factor for name in names or ("BETA", "SE")}


def without(*names):
    return lambda row: {name: cell for name, cell in row.items() if name not in names}


def truth():
    return {(row["VARIANTS"], row["STUDY"]): float(row["BETA"]) for row in read_rows("s.simulate.truth.tsv")}


def sets(run):
    return [set(names.split(",")) for names in run.credible_sets["VARIANTS"].to_pylist()]


def test_signals_are_found_with_each_studys_effect(listed, plain):
    effects = truth()
    causes = {name for name, _ in effects}
    assert [len(found & causes) for found in sets(plain)] == [1] * 6
    leads = dict(zip(*plain.signals.select(["SIGNAL", "LEAD"]).to_pydict().values(), strict=True))
    rows = [row for row in plain.studies.to_pylist() if leads[row["SIGNAL"]] in causes]
    assert list(rows[0]) == "SIGNAL STUDY A1_FREQ BETA SE NEG_LOG10_P JOINT_BETA JOINT_SE".split()  # noqa: SIM905
    assert len(rows) >= 15
    for row in rows:
        assert abs(row["JOINT_BETA"] - effects[leads[row["SIGNAL"]], row["STUDY"]]) < 3.5 * row["JOINT_SE"]
    (name,) = {name for (name, _), beta in effects.items() if not beta}
    (study,) = (study for (cause, study), beta in effects.items() if cause == name and beta)
    (row,) = (row for row in plain.variants.to_pylist() if row["ID"] == name)
    assert row[f"SHARE_ONLY_{study.upper()}"] > 0.5


def test_the_correlation_is_learned():
    found = []
    for rho in (0.3, 1):
        gwasel.simulate(
            design="studies", samples=1500, variants=1280, causal=20, effect_correlation=rho, panel=200,
            min_maf=0.2, pheno_type="quantitative", seed=1, out="s",
        )  # fmt: skip
        results = gwasel.bmu(
            studies="s.simulate.studies.tsv", **QUICK | {"iterations": 20, "tolerance": 0.3}
        ).manifest["results"]
        found.append(results["effect_correlation"]["median"] * results["effect_patterns"]["correlated"])
    assert found[0] < 0.6 and found[1] > 0.9


def test_one_study_gives_the_answer_of_sumstats(listed):
    write_table("one.tsv", {"NAME": ["a"], "SUMSTATS": ["s.simulate.pop1.tsv"], "BFILE": ["s.pop1"]})
    gwasel.bmu(studies="one.tsv", out="listed", **QUICK)
    gwasel.bmu("s.pop1", sumstats="s.simulate.pop1.tsv", out="alone", **QUICK)
    ours = tables("listed")
    assert ours.keys() - tables("alone").keys() == {".bmu.studies.tsv", ".bmu.study_loci.tsv"}
    assert ours | tables("alone") == ours
    signals, studies = read_rows("alone.bmu.signals.tsv"), read_rows("listed.bmu.studies.tsv")
    assert [row["JOINT_BETA"] for row in signals] == [row["JOINT_BETA"] for row in studies] != []


def assert_alike(run, plain, tolerance):
    assert run.variants["ID"].equals(plain.variants["ID"])
    np.testing.assert_allclose(column(run.variants, "PIP"), column(plain.variants, "PIP"), atol=tolerance)
    assert sorted(map(sorted, sets(run))) == sorted(map(sorted, sets(plain)))


def test_alleles_order_and_names_do_not_matter(listed, plain):
    """The second panel runs backwards, has other IDs, and counts the other allele of every third variant."""
    bim = [line.split() for line in Path("s.pop2.bim").read_text().splitlines()]
    bed = np.fromfile("s.pop2.bed", np.uint8)[3:].reshape(len(bim), -1)
    bed[::3] ^= (~(bed[::3] ^ bed[::3] >> 1) & 0x55) * 3
    for number, cells in enumerate(bim):
        cells[1], cells[4:] = f"other{number}", ["C", "T"] if number % 3 == 0 else ["T", "C"]
    Path("s.pop2.bed").write_bytes(b"\x6c\x1b\x01" + bed[::-1].tobytes())
    Path("s.pop2.bim").write_text("".join("\t".join(cells) + "\n" for cells in bim[::-1]))
    edit(2, without("ID"))
    run = gwasel.bmu(studies=listed, **QUICK)
    assert_alike(run, plain, 0.03)
    for name in ("BETA", "A1_FREQ"):
        np.testing.assert_allclose(column(run.studies, name)[:3], column(plain.studies, name)[:3], rtol=1e-6)


def test_ld_tells_the_strand_of_a_palindrome(listed, plain):
    """Each study agrees with its own panel, but the second is on the other strand."""
    for study, alleles in ((1, "AT"), (2, "TA"), (3, "AT")):
        others = "TC" if study == 2 else "AG"

        def alleles_of(name, pair=(others, alleles)):
            return pair[int(name[3:]) % 5 == 0]

        bim = [line.split() for line in Path(f"s.pop{study}.bim").read_text().splitlines()]
        Path(f"s.pop{study}.bim").write_text(
            "".join(" ".join([*c[:4], *alleles_of(c[1])]) + "\n" for c in bim)
        )
        edit(study, lambda row: row | dict(zip(("A1", "A2"), alleles_of(row["ID"]), strict=True)))
    run = gwasel.bmu(studies=listed, **QUICK)
    lost = [row["ID"] for row in run.excluded.to_pylist() if row["REASON"] == "pop2: ambiguous alleles"]
    assert len(lost) == len(run.excluded) < 50
    is_kept = ~np.isin(column(run.variants, "ID"), lost)
    ours, theirs = (column(each.variants, "MARGINAL_BETA")[is_kept] for each in (run, plain))
    np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_a_cause_without_a_result_keeps_that_studys_evidence(listed, plain):
    effects = truth()
    causes = {name for name, _ in effects}
    edit(1, lambda row: None if row["ID"] in causes else row)
    edit(3, lambda row: None if row["CHROM"] == "2" else row)
    run = gwasel.bmu(studies=listed, **QUICK)
    assert [len(found & causes) for found in sets(run)] == [1] * 6
    leads = dict(zip(*run.signals.select(["SIGNAL", "LEAD"]).to_pydict().values(), strict=True))
    rows = [
        row for row in run.studies.to_pylist() if leads[row["SIGNAL"]] in causes and row["STUDY"] == "pop1"
    ]
    assert len(rows) >= 4 and all(row["BETA"] is None for row in rows)
    for row in rows:
        assert abs(row["JOINT_BETA"] - effects[leads[row["SIGNAL"]], "pop1"]) < 3.5 * row["JOINT_SE"]
    assert np.median([row["JOINT_SE"] for row in rows]) < 0.1


def test_studies_share_their_cuts_within_a_chromosome(listed, plain):
    """The third study has no result in the last block."""
    for study in (1, 2, 3):
        bim = [line.split() for line in Path(f"s.pop{study}.bim").read_text().splitlines()]
        lines = (f"1 {cells[1]} 0 {5000 * number} A G\n" for number, cells in enumerate(bim, 1))
        Path(f"s.pop{study}.bim").write_text("".join(lines))
        edit(study, without("CHROM", "POS"))
    edit(3, lambda row: row if int(row["ID"][3:]) < 330 else None)
    run = gwasel.bmu(studies=listed, **QUICK)
    assert len(run.manifest["results"]["block_starts"]) == 2
    causes = {name for name, _ in truth()}
    assert [len(found & causes) for found in sets(run)] == [1] * len(sets(run)) and len(sets(run)) >= 4
    assert run.studies["JOINT_BETA"].to_pylist()[-1] is None


def test_units_are_made_alike(listed, plain):
    def per_sd(row):
        frequency = float(row["A1_FREQ"])
        return times((2 * frequency * (1 - frequency)) ** 0.5)(row)

    edit(2, times(2.54))
    edit(2, per_sd)
    edit(3, lambda row: without("BETA", "SE")(row | {"Z": float(row["BETA"]) / float(row["SE"])}))
    run = gwasel.bmu(studies=listed, **QUICK)
    assert run.manifest["results"]["studies"]["pop2"]["unit"] == pytest.approx(1 / 2.54, rel=0.1)
    assert_alike(run, plain, 0.08)
    np.testing.assert_allclose(column(run.studies, "SE")[:3], column(plain.studies, "SE")[:3], rtol=0.15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([times(-1, "BETA")], "opposite effects"),
        ([times(10), without("N")], "same units"),
        ([times(5), times(0.04, "N")], "different units"),
    ],
)
def test_studies_that_cannot_be_compared(listed, changes, message):
    for change in changes:
        edit(2, change)
    with pytest.raises(InputError, match=f"pop1 .*pop2.*{message}"):
        gwasel.bmu(studies=listed, dry_run=True)


def test_the_same_study_twice_is_refused(listed):
    shutil.copy("s.simulate.pop1.tsv", "s.simulate.pop3.tsv")
    edit(3, lambda row: row | {name: f"{float(row[name]) * 2:.3g}" for name in ("BETA", "SE")})
    with pytest.raises(InputError, match="pop1 and pop3 have the same results"):
        gwasel.bmu(studies=listed, dry_run=True)
    with pytest.raises(InputError, match="pop1 and pop3 have the same results"):
        gwasel.bmu(studies=listed, chr=1, to_bp=50_000, dry_run=True)


def test_threads_parts_resuming_and_replay(listed, monkeypatch):
    annot = ["--annot", "s.simulate.annot.tsv", "--chr", "1,2", "--chains", 2, "--tolerance", 0.05]
    command = ["ibmu", "--studies", listed, *annot, "--iterations", 40, "--seed", 1]
    cli(*command, "--threads", 1, "--out", "one")
    cli("ibmu", "--config", "one.ibmu.manifest.json", "--threads", 2, "--out", "again")
    for part in (2, 1):
        cli(*command, "--parallel", part, 2, "--out", "split")
    cli("merge", "--out", "split")

    def stop(*arguments):
        raise Interrupted

    with monkeypatch.context() as patch:
        patch.setattr(Threads, "submit", stop)
        cli(*command, "--out", "resumed", status=75)
    cli(*command, "--resume", "--out", "resumed")
    assert tables("one") == tables("again") == tables("split") == tables("resumed")


def test_a_run_is_an_input_of_coloc(listed, plain):
    alone = gwasel.bmu("s.pop1", sumstats="s.simulate.pop1.tsv", **QUICK)
    rows = [row for row in gwasel.coloc("plain.bmu", alone).summary.to_pylist() if row["VERDICT"] == "shared"]
    assert [row["DIRECTION"] for row in rows] == ["same"] * len(alone.credible_sets) != []
