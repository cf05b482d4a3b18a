"""`enrich`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gwasel.api.result import Result
from gwasel.api.session import Frontend, open_session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted
from gwasel.io.files import Inputs
from gwasel.io.sites.references import ScanFiles, read_gene_sets, read_pairs, read_scan
from gwasel.io.sites.regions import read_regions
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.options.synergy import EnrichOptions
from gwasel.report.summary import as_text
from gwasel.synergy.enrichment import fisher, size_classes

log = logging.getLogger(__name__)


class _Counts(NamedTuple):
    """Of pairs or of genes, as [reference set, class] and as [class]."""

    names: list[str]
    sizes: Array
    overlaps: Array
    hits: Array
    universe: Array


def _count_pairs(inputs: Inputs, options: EnrichOptions, scan: ScanFiles) -> _Counts:
    assert options.pairs is not None
    if scan.members.shape[1] != 2:
        raise InputError("--pairs needs a scan of pairs.")
    if not options.universe and (scan.parameters.get("set_a") or scan.parameters.get("max_r2") is not None):
        raise InputError(
            "That scan used --set-a or --max-r2, so which pairs it tested cannot be told. List only such"
            f" pairs in --pairs, and confirm with --universe {scan.n_tests}."
        )
    universe = options.universe or scan.n_tests
    if universe is None:
        raise InputError(
            "The scan's manifest is not beside its interactions: give the number of pairs scanned with"
            " --universe."
        )
    reference = read_pairs(inputs, options.pairs, scan)
    hits = {frozenset(pair) for pair in scan.members.tolist()}
    if len(hits | reference) > universe:
        raise InputError(
            f"The hits and {options.pairs} hold {len(hits | reference):,} pairs, more than the {universe:,}"
            " that were scanned."
        )
    sizes, overlaps = np.array([[len(reference)]]), np.array([[len(hits & reference)]])
    return _Counts([options.pairs], sizes, overlaps, np.array([len(hits)]), np.array([universe]))


def _count_genes(inputs: Inputs, options: EnrichOptions, scan: ScanFiles) -> _Counts:
    assert options.gene_sets is not None and options.regions is not None
    if scan.variants is None:
        raise InputError(
            "--gene-sets needs the scan's variants.tsv beside its interactions, to know which genes were"
            " scanned."
        )
    everyone = np.arange(len(scan.variants))
    regions = read_regions(inputs, options.regions, scan.variants, options.window_kb).take(everyone)
    classes = size_classes(np.diff(regions.members.indptr))
    scanned = {name.upper(): number for name, number in zip(regions.names, classes.tolist(), strict=True)}
    hit_variants = scan.variants.join(texts(scan.members.ravel().tolist()))[1]
    hits = {name.upper() for name in regions.take(hit_variants).names}
    listed = read_gene_sets(inputs, options.gene_sets)
    sets = {name: genes & scanned.keys() for name, genes in listed.items() if genes & scanned.keys()}
    if not sets:
        raise InputError(
            f"{options.gene_sets}: no gene matches {options.regions}, which has names such as"
            f" '{regions.names[0]}' where this has '{min(next(iter(listed.values())))}'."
        )

    def count(genes: Iterable[str]) -> Array:
        return np.bincount(np.array([scanned[gene] for gene in genes], int), minlength=classes.max() + 1)

    sizes, overlaps = np.array([(count(genes), count(genes & hits)) for genes in sets.values()]).swapaxes(
        0, 1
    )
    return _Counts(list(sets), sizes, overlaps, count(hits), count(scanned))


def run(options: EnrichOptions, frontend: Frontend) -> Result:
    # The table belongs with the scan's. The log and the manifest must not replace the scan's.
    beside = {"enrichment.tsv": Path(f"{options.out}.synergy.enrichment.tsv")}
    with open_session(options, frontend, [], beside) as session:
        scan = read_scan(session.inputs, options.interactions, options.top)
        count, unit = (_count_pairs, "pairs") if options.pairs else (_count_genes, "genes")
        names, sizes, overlaps, hits, universe = count(session.inputs, options, scan)
        tests = fisher(overlaps, sizes, hits, universe)
        table = result_table(
            {"SET": texts(names), "SIZE": sizes.sum(axis=1), "OVERLAP": overlaps.sum(axis=1), **tests}
        )
        table = table.take(np.argsort(tests["P"], kind="stable"))
        session.put("enrichment", table)
        log.info(
            as_text(f"Enrichment of {counted(hits.sum(), 'hit')} among {universe.sum():,} {unit}", table[:10])
        )
        return session.finish(
            options, results={"hits": hits.sum(), "universe": universe.sum(), "tests": len(names)}
        )
