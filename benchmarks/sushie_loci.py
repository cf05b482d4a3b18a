"""Runs SuShiE at its defaults on the loci of PREFIX.npz. Writes PREFIX.tsv, and its CPU time to PREFIX.cpu.

A variant that does not vary in an ancestry has z = 0 there, and no LD. SuShiE's command would drop it.
"""

import sys
import time
from pathlib import Path

import jax
import numpy as np
from sushie.infer_ss import infer_sushie_ss

jax.config.update("jax_enable_x64", True)  # as its command does

prefix = sys.argv[1]
data = np.load(f"{prefix}.npz")
z, ld, lines, seconds = np.nan_to_num(data["z"]), data["ld"], ["ID\tPIP\tCS\n"], []
n_studies, n_loci, width = z.shape
for locus in range(n_loci):
    matrices = ld[:, locus].astype(float)
    matrices[:, range(width), range(width)] = 1
    began = time.process_time()
    fit = infer_sushie_ss(list(matrices), np.full(n_studies, data["samples"]), list(z[:, locus]))
    pips, sets = np.asarray(fit.pip_all), np.zeros(width, int)
    seconds.append(time.process_time() - began)
    sets[fit.cs["SNPIndex"].to_numpy()] = 100 * locus + fit.cs["CSIndex"].to_numpy()
    lines += [f"v{locus * width + j}\t{pips[j]:.6g}\t{sets[j]}\n" for j in range(width)]
    print(locus, seconds[-1], flush=True)
Path(f"{prefix}.tsv").write_text("".join(lines))
Path(f"{prefix}.cpu").write_text(str(np.mean(seconds[1:]) * n_loci))  # the first fit compiles
