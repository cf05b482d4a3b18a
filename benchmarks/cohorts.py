"""Large cohorts with real linkage, and polygenic traits on any genotypes."""

from pathlib import Path

import numpy as np

from gwasel.core.genotypes import CALLS_OF_BYTE, MISSING, pack


def read_calls(prefix: Path, missing: float = 0) -> np.ndarray:
    """[variant, sample], with this for a missing call."""
    n, p = (len(Path(f"{prefix}.{ending}").read_text().splitlines()) for ending in ("fam", "bim"))
    calls = CALLS_OF_BYTE[np.fromfile(f"{prefix}.bed", np.uint8)[3:].reshape(p, -1)].reshape(p, -1)[:, :n]
    return np.where(calls == MISSING, missing, calls)


def patchwork(panel: np.ndarray, samples: int, rng: np.random.Generator, run: int = 40) -> np.ndarray:
    """Each sample copies the panel's people, and changes donor about every `run` variants."""
    out, donors = np.empty((len(panel), samples), np.uint8), rng.integers(panel.shape[1], size=samples)
    for variant, row in enumerate(panel):
        changing = rng.integers(samples, size=samples // run)
        donors[changing] = rng.integers(panel.shape[1], size=len(changing))
        out[variant] = row[donors]
    return out


def standardised(calls: np.ndarray) -> np.ndarray:
    centred = calls - calls.mean(axis=1, keepdims=True, dtype=np.float32)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-6)


def trait(
    calls: np.ndarray, large: np.ndarray, each: float, small: np.ndarray, share: float, rng
) -> np.ndarray:
    """Of variance about 1: `each` from every large effect, and `share` from the small ones together."""
    background = sum(
        rng.standard_normal(len(part)) @ standardised(calls[part]) for part in np.array_split(small, 8)
    )
    signals = each**0.5 * rng.choice([-1, 1], len(large)) @ standardised(calls[large])
    noise = (1 - share - each * len(large)) ** 0.5 * rng.standard_normal(calls.shape[1])
    return signals + share**0.5 * background / background.std() + noise


def write_fileset(prefix: Path, calls: np.ndarray, bim: list[str], outcome: np.ndarray) -> None:
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + pack(calls).tobytes())
    Path(f"{prefix}.bim").write_text("".join(line + "\n" for line in bim))
    Path(f"{prefix}.fam").write_text(
        "".join(f"s{i} s{i} 0 0 0 {value:.6g}\n" for i, value in enumerate(outcome))
    )
