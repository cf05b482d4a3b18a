"""`simulate`."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa

from gwasel.api.analysis import KERNEL_BYTES
from gwasel.api.result import Result
from gwasel.api.session import Frontend, Session, open_session, seeded
from gwasel.core.arrays import Array, batches
from gwasel.core.errors import InputError, counted
from gwasel.core.fill import fill_by_mean
from gwasel.core.genotypes import MISSING, Genotypes, a1_frequency, pack
from gwasel.designs import gwas, ibmu_independent, ibmu_study, qtl, studies, synergy
from gwasel.designs.haplotypes import STRETCH
from gwasel.designs.simulation import Effect, Given, ManyTraits, Simulation
from gwasel.io.genotypes.plink import write_bed, write_bim, write_fam
from gwasel.io.genotypes.sources import open_fileset
from gwasel.io.people.covariates import Covariate, design
from gwasel.io.people.samples import Samples
from gwasel.io.sites.regions import read_regions
from gwasel.io.sites.variants import NOT_AUTOSOMES, Variants, make_variants
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import joined, texts
from gwasel.null.model import NullModel
from gwasel.options.shared import RunOptions
from gwasel.options.simulate import SimulateOptions
from gwasel.selection.build.associations import associations
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.marginal import marginal
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

_DESIGNS: dict[str, ModuleType] = {
    "gwas": gwas,
    "ibmu-independent": ibmu_independent,
    "ibmu-study": ibmu_study,
    "synergy": synergy,
    "qtl": qtl,
    "studies": studies,
}
_TABLES = ("annot", "covar", "regions", "truth", "pheno", "sumstats", "traits")
_FILESET = ("bed", "bim", "fam", "panel.bed", "panel.bim", "panel.fam")
_SPACING, _CHROMOSOMES, _LONGEST = 5000, 22, 250_000_000
_MOST_IN_MEMORY = 1 << 31


def _resolved(options: SimulateOptions) -> SimulateOptions:
    chosen = _DESIGNS[options.design]
    on_given = options.bfile is not None and chosen in (gwas, ibmu_study, qtl)
    defaults = chosen.DEFAULTS | ({"bfile": None, "regions": None} if on_given else chosen.SYNTHETIC)
    if options.odds_ratio and "interaction_odds_ratio" in defaults:
        defaults["interaction_odds_ratio"] = options.odds_ratio
    own = options.declared().keys() - RunOptions.declared().keys() - {"design"}
    if unused := options.given(*sorted(own - defaults.keys())):
        design_flags = f"--design {options.design}" + (" with --bfile" if on_given else "")
        raise InputError(f"{unused[0]} does not apply to {design_flags}.")
    if options.cases and options.pheno_type == "quantitative":
        raise InputError("--cases needs a binary outcome.")
    if options.sumstats and options.pheno_type == "survival":
        raise InputError("--sumstats needs a binary or quantitative outcome.")
    options.require("panel", "shared_qtls")
    unset = {name: value for name, value in defaults.items() if not options.given(name)}
    return replace(seeded(options), **unset)


def _numbered(prefix: str, count: int) -> pa.Array:
    return joined(pa.repeat(prefix, count), pa.array(np.arange(count) + 1), separator="")


def _invented(n: int, p: int) -> tuple[Samples, Variants]:
    """Chromosomes end only where stretches do, so that no linkage crosses between them."""
    length = -(-p // (STRETCH * _CHROMOSOMES)) * STRETCH
    chromosomes, ranks = np.divmod(np.arange(p), length)
    columns = {
        "CHROM": pa.array(chromosomes + 1).cast(pa.large_string()),
        "POS": (ranks + 1) * min(_SPACING, _LONGEST // length),
        "ID": _numbered("snp", p),
        "A1": texts(["A"]).take(np.zeros(p, np.int8)),
        "A2": texts(["G"]).take(np.zeros(p, np.int8)),
    }
    ids = _numbered("sample", n)
    return Samples("simulated", ids, ids), Variants("simulated", pa.table(columns))


def _read_given(session: Session, options: SimulateOptions) -> tuple[Samples, Variants, Given]:
    study = open_fileset(session.inputs, str(options.bfile))
    variants = make_variants(study.source, study.variants, 22)
    everyone = np.arange(len(study.variants))
    assert study.calls is not None
    genotypes = Genotypes(study.calls, np.ones(len(study.samples), bool), everyone)
    genes = {}
    if options.regions:
        regions = read_regions(session.inputs, options.regions, variants, None).take(everyone)
        genes = {name: regions.variants_of(index) for index, name in enumerate(regions.names)}
    # Analyses leave out the sex chromosomes by default, so no effect is put there.
    names, codes = variants.chromosomes
    is_autosomal = np.isin(names, NOT_AUTOSOMES, invert=True)[codes]
    frequency = a1_frequency(genotypes.counts(session.threads)) * is_autosomal
    return study.samples, variants, Given(genotypes, frequency, genes)


def _truth_table(effects: list[Effect], ids: pa.Array) -> pa.Table:
    kinds = ["main" if len(effect.variants) == 1 else "interaction" for effect in effects]
    kinds = [
        "treatment" if effect.treated_only else kind for effect, kind in zip(effects, kinds, strict=True)
    ]
    names = [",".join(ids.take(list(effect.variants)).to_pylist()) for effect in effects]
    betas = np.array([effect.beta for effect in effects])
    return result_table({"TYPE": texts(kinds), "VARIANTS": texts(names), "BETA": betas})


def _regions_table(regions: dict[str, Array], ids: pa.Array) -> pa.Table:
    members = list(regions.values())
    owners = np.repeat(np.arange(len(members)), list(map(len, members)))
    return pa.table({"ID": ids.take(np.concatenate(members)), "REGION": texts(list(regions)).take(owners)})


def _names(traits: ManyTraits) -> pa.Array:
    return texts(traits.names) if traits.names else _numbered("trait", len(traits.sites))


def _tables(made: Simulation, people: dict[str, pa.Array], ids: pa.Array) -> Iterator[tuple[str, pa.Table]]:
    truth = _truth_table(made.effects, ids)
    if made.traits:
        owners = _names(made.traits).take(made.traits.owners)
        truth = truth.append_column("TRAIT", texts([None] * (len(truth) - len(owners)) + owners.to_pylist()))
    yield "truth", truth
    if made.annotations:
        yield "annot", result_table({"ID": ids, **made.annotations})
    if made.covariates:
        yield "covar", result_table(people | made.covariates)
    if made.regions:
        yield "regions", _regions_table(made.regions, ids)


def _phenotype_bed(traits: ManyTraits, people: pa.Array, variants: Variants) -> pa.Table:
    ends = variants.positions[traits.sites]
    columns = [variants.column("CHROM").take(traits.sites), ends - 1, ends, _names(traits)]
    names = ["#chr", "start", "end", "phenotype_id", *people.to_pylist()]
    return pa.table([*columns, *np.ascontiguousarray(traits.values.T)], names)


def _genotype_table(genotypes: Genotypes, people: dict[str, pa.Array], ids: pa.Array) -> pa.Table:
    if genotypes.n_samples * genotypes.n_variants > _MOST_IN_MEMORY:
        raise InputError(
            "That many genotypes do not belong in memory: give `out`, and they are streamed to disk."
        )
    calls: Array = genotypes.calls(np.arange(genotypes.n_variants))[:, : genotypes.n_samples]
    rows = zip(ids.to_pylist(), calls, strict=True)
    return pa.table(people | {name: pa.array(row, mask=row == MISSING) for name, row in rows})


def _write_fileset(
    session: Session,
    name: str,
    genotypes: Genotypes,
    variants: Variants,
    ids: tuple[pa.Array, pa.Array],
    outcome: Array,
) -> None:
    assert session.outputs is not None
    stage, n = session.outputs.stage, genotypes.n_samples

    def rows(block: Array) -> Array:
        if genotypes.samples.all():
            return genotypes.source(block)
        return pack(genotypes.calls(block)[:, :n])

    blocks = list(batches(genotypes.variants, STRETCH * max(20_000 // len(genotypes.samples), 1)))
    write_bed(stage(f"{name}bed"), session.threads.map(rows, blocks, "Writing genotypes"))
    write_bim(stage(f"{name}bim"), variants.table)
    write_fam(stage(f"{name}fam"), *ids, outcome)


def _put_data(session: Session, made: Simulation, samples: Samples, variants: Variants) -> None:
    genotypes, ids = made.genotypes, variants.column("ID")
    families = pa.repeat("0", len(samples)) if samples.fid is None else samples.fid
    people = {"#FID": families, "IID": samples.iid}
    outcome = made.outcome + 1 if made.outcome.dtype == bool else made.outcome  # PLINK's cases are 2
    for name, table in _tables(made, people, ids):
        session.put(name, table)
    others = _numbered("other", made.panel.n_samples) if made.panel else None
    if made.traits:
        session.put("traits", _phenotype_bed(made.traits, others or samples.iid, variants))
    if made.times is not None:
        session.put("pheno", result_table(people | {"time": made.times, "event": made.outcome * 1}))
    if session.outputs:
        _write_fileset(session, "", genotypes, variants, (families, samples.iid), outcome)
        if made.panel:
            _write_fileset(
                session, "panel.", made.panel, variants, (others, others), np.full(made.panel.n_samples, -9)
            )
        return
    session.put("genotypes", _genotype_table(genotypes, people, ids))
    if made.times is None and (made.panel or not made.traits):
        session.put("pheno", pa.table(people | {"PHENO1": outcome}))
    if made.panel:
        session.put("panel", _genotype_table(made.panel, {"IID": others}, ids))


def _sumstats(session: Session, made: Simulation, variants: Variants) -> pa.Table:
    """Each variant alone, given the covariates."""
    genotypes = made.genotypes
    workers = session.threads
    y = made.outcome
    covariates = []
    for name, values in made.covariates.items():
        levels, codes = np.unique(values, return_inverse=True)
        covariates.append(
            Covariate(name, codes, levels.tolist())
            if values.dtype.kind == "U"
            else Covariate(name, values, None)
        )
    counts = genotypes.counts(workers)
    unit = 1 if y.dtype == bool else y.std()
    null = NullModel(
        y / unit - y.mean() / unit * (y.dtype != bool),
        y.dtype != bool,
        design(covariates, np.ones(len(y), bool))[1],
    )
    outcome = Outcome(Terms(fill_by_mean(genotypes, counts)), Slab(np.ones(1)), null, workers)
    space = outcome.plain()[0]
    found = outcome.standardised(space, marginal(space, len(variants), workers)[0])
    beta, errors, scores = associations(outcome, found)
    columns = {name: variants.column(name) for name in ("CHROM", "POS", "ID", "A1", "A2")}
    figures = {
        "A1_FREQ": a1_frequency(counts),
        "N": np.full(len(beta), len(y)),
        "BETA": beta * unit,
        "SE": errors * unit,
    }
    return result_table(columns | figures | {"NEG_LOG10_P": scores})


def _refuse_to_replace_real_data(session: Session, endings: Iterable[str] = _FILESET) -> None:
    """The fileset's names carry no mark of this command, so they may be somebody's study."""
    if session.outputs:
        paths = session.outputs.paths
        found = [paths[ending] for ending in endings if paths[ending].exists()]
        if found and not paths["truth.tsv"].exists():
            raise InputError(
                f"{found[0]} exists and was not simulated. Choose another --out, or remove the fileset."
            )


def _run_studies(options: SimulateOptions, frontend: Frontend) -> Result:
    """Each study's results and panel, and the table that lists them."""
    if options.out is None:
        raise InputError("--design studies writes several filesets, so it needs --out.")
    names, stem = [f"pop{number + 1}" for number in range(options.populations or 0)], Path(options.out).name
    panels = {f"{name}.{end}": Path(f"{options.out}.{name}.{end}") for name in names for end in _FILESET[:3]}
    with open_session(
        options, frontend, [f"{name}.tsv" for name in (*_TABLES, "studies", *names)], panels
    ) as session:
        _refuse_to_replace_real_data(session, panels)
        n, p = len(names) * (options.samples or 0), options.variants or 0
        session.fit_memory(
            KERNEL_BYTES + 200 * p, 4 * STRETCH * (n + len(names) * (options.panel or 0)) + (16 << 20)
        )
        made, variants = (
            studies.simulate(options, np.random.default_rng([options.seed or 0, 0])),
            _invented(1, p)[1],
        )
        ids, truths = variants.column("ID"), []
        for name, study in zip(names, made, strict=True):
            assert study.panel
            others = _numbered(f"{name}_", study.panel.n_samples)
            _write_fileset(
                session, f"{name}.", study.panel, variants, (others, others), np.full(len(others), -9)
            )
            session.put(name, _sumstats(session, study, variants))
            truths.append(
                _truth_table(study.effects, ids).append_column("STUDY", texts([name] * len(study.effects)))
            )
        session.put("truth", truths)
        session.put("annot", result_table({"ID": ids, **made[0].annotations}))
        files = {
            "SUMSTATS": [f"{stem}.simulate.{name}.tsv" for name in names],
            "BFILE": [f"{stem}.{name}" for name in names],
        }
        kinds = {"SD": ["binary"] * len(names)} if options.pheno_type == "binary" else {}
        session.put(
            "studies",
            pa.table({key: texts(cells) for key, cells in ({"NAME": names} | files | kinds).items()}),
        )
        log.info(
            f"Simulated {counted(options.causal or 0, 'effect')} in {len(names)} studies, with seed"
            f" {options.seed}."
        )
        results = {"effects": options.causal, "alpha": made[0].alphas}
        return session.finish(options, data={"samples": n, "variants": p}, results=results)


def run(options: SimulateOptions, frontend: Frontend) -> Result:
    options = _resolved(options)
    if options.design == "studies":
        return _run_studies(options, frontend)
    fileset = {ending: Path(f"{options.out}.{ending}") for ending in _FILESET}
    with open_session(options, frontend, [f"{name}.tsv" for name in _TABLES], fileset) as session:
        _refuse_to_replace_real_data(session)
        given = None
        if options.bfile:
            samples, variants, given = _read_given(session, options)
        else:
            n, p = options.samples or 0, options.variants or 0
            held = {"gwas": 0, "qtl": 16 * n * (options.traits or 0)}.get(options.design, 4 * n * p)
            session.fit_memory(
                KERNEL_BYTES + 200 * p + held, 4 * STRETCH * (n + (options.panel or 0)) + (16 << 20)
            )
            samples, variants = _invented(n, p)
        rng = np.random.default_rng([options.seed or 0, 0])
        places = [variants.places] if options.design == "qtl" else []
        made = _DESIGNS[options.design].simulate(options, given, rng, *places)
        _put_data(session, made, samples, variants)
        if options.sumstats:
            session.put("sumstats", _sumstats(session, made, variants))
        data = {"samples": len(samples), "variants": len(variants)}
        if made.outcome.dtype == bool:
            data |= {"cases": int(made.outcome.sum()), "controls": int((~made.outcome).sum())}
        sizes = ", ".join(f"{count:,} {name}" for name, count in data.items())
        log.info(f"Simulated {counted(len(made.effects), 'effect')} with seed {options.seed}: {sizes}.")
        results = {"effects": len(made.effects), "alpha": made.alphas}
        return session.finish(replace(options, **made.resolved), data=data, results=results)
