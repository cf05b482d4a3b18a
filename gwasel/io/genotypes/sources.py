"""Opens whichever genotypes the options name."""

import logging
import os

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.bgen import read_bgen
from gwasel.io.genotypes.matrix import read_matrix
from gwasel.io.genotypes.pgen import read_pfile
from gwasel.io.genotypes.plink import read_bfile
from gwasel.io.genotypes.study import Study, concatenate
from gwasel.io.genotypes.vcf import read_vcf
from gwasel.io.sites.variants import Window
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)


def open_fileset(inputs: Inputs, prefix: str, pgen: bool = False) -> Study:
    endings = (".pgen", ".pvar", ".psam") if pgen else (".bed", ".bim", ".fam")
    if prefix.endswith(endings) and not os.path.exists(prefix + endings[0]):
        prefix = os.path.splitext(prefix)[0]
    return (read_pfile if pgen else read_bfile)(inputs, *(prefix + ending for ending in endings))


def _open_list(inputs: Inputs, path: str, pgen: bool) -> Study:
    lines = [line.strip().strip('"') for line in inputs.text(path).split("\n")]
    prefixes = [line for line in lines if line and not line.startswith("#")]
    if not prefixes or len(set(prefixes)) < len(prefixes):
        raise InputError(f"{path} must list each fileset's prefix once, a prefix a line.")
    ending = ".pgen" if pgen else ".bed"

    def locate(prefix: str) -> str:
        """From the working directory, as in PLINK; or else from the list's own folder."""
        here = os.path.exists(prefix + ending) or os.path.exists(prefix)
        beside = os.path.join(os.path.dirname(path), prefix)
        return beside if not here and os.path.exists(beside + ending) else prefix

    return concatenate(path, [open_fileset(inputs, locate(prefix), pgen) for prefix in prefixes])


def _open_imputed(inputs: Inputs, options: AnalysisOptions) -> Study:
    """With an index, only the window is read, unless the run has a use for the rest."""

    def read(window: Window | None) -> Study:
        if options.vcf:
            return read_vcf(inputs, options.vcf, options.chr_set, window)
        return read_bgen(inputs, str(options.bgen), options.sample, window)

    has_background = getattr(options, "sumstats", None) is None and options.polygenic != "none"
    needs_all = has_background and (options.polygenic == "on" or not options.given("from_bp", "to_bp"))
    study = read(None if needs_all else Window.of(options, options.chr_set))
    if (
        study.is_window
        and options.condition
        and set(options.condition) - set(study.variants["ID"].to_pylist())
    ):
        return read(None)
    if study.is_window and has_background:
        log.warning(
            f"Only the window of {study.source} is read, and no background from it can absorb relatives or"
            " ancestry. Give principal components as covariates, or --polygenic on to read the whole file."
        )
    return study


def open_study(inputs: Inputs, options: AnalysisOptions) -> Study:
    if options.bed and options.bim and options.fam:
        return read_bfile(inputs, options.bed, options.bim, options.fam)
    if prefix := options.bfile or options.pfile:
        return open_fileset(inputs, prefix, options.pfile is not None)
    if path := options.bfile_list or options.pfile_list:
        return _open_list(inputs, path, options.pfile_list is not None)
    if options.vcf or options.bgen:
        return _open_imputed(inputs, options)
    return read_matrix(inputs, options.matrix)
