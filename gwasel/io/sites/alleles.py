"""Whether a row and a variant have the same alleles, and which way round."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.io.sites.sites import Sites
from gwasel.io.sites.variants import Variants
from gwasel.io.tables.cells import mask, places, texts

DISAGREE, UNCHECKED, BY_LENGTH, OTHER_STRAND, SAME = range(5)
_FEWEST, _STRAYS = 50, 0.002  # pairs that must agree for the others to follow them; the share that need not
_FEWEST_FOR_RIVALS = 5


class Compared(NamedTuple):
    """By pair of a row and a variant."""

    agreement: Array
    signs: Array  # 1 where the effect's allele is A1, -1 where it is A2
    is_palindrome: Array  # A/T or C/G
    is_indel: Array

    def take(self, pairs: Array) -> Compared:
        return Compared(*(values[pairs] for values in self))


def _codes(columns: list[pa.Array]) -> tuple[Array, Array, Array]:
    """[column, row] -> a number for each sequence, or -1; its length; and 1 for I and -1 for D."""
    coded = pc.utf8_upper(pc.fill_null(pa.concat_arrays(columns), "")).dictionary_encode()
    words = coded.dictionary
    codes = coded.indices.to_numpy().reshape(len(columns), -1)
    single = places(words, texts(list("ACGT")))
    is_sequence, inserted, deleted = (
        mask(pc.match_substring_regex(words, pattern)) for pattern in ("^[ACGT]+$", r"^I\d*$", r"^D\d*$")
    )
    numbers = np.where(single >= 0, single, np.where(is_sequence, 4 + np.arange(len(words)), -1))
    lengths = pc.binary_length(words).to_numpy() * is_sequence
    return (
        numbers[codes].astype(np.int32),
        lengths[codes].astype(np.int32),
        (inserted.astype(np.int8) - deleted)[codes],
    )


def _longer(lengths: Array, letters: Array) -> Array:
    """1 where the first of one or two alleles is the longer, or is I; -1 where it is the shorter, or D."""
    if len(lengths) == 1:
        return letters[0]
    return np.where(lengths.all(axis=0), np.sign(lengths[0] - lengths[1]), np.sign(letters[0] - letters[1]))


def compare(sites: Sites, variants: Variants, rows: Array, found: Array) -> Compared:
    if sites.effect is None or not len(rows):
        never = np.zeros(len(rows), bool)
        return Compared(np.full(len(rows), UNCHECKED), np.zeros(len(rows), int), never, never)
    ours = [variants.column(name).take(found) for name in ("A1", "A2")]
    theirs = [column.take(rows) for column in (sites.effect, sites.other) if column is not None]
    numbers, lengths, letters = _codes(ours + theirs)
    complements = np.where((numbers >= 0) & (numbers < 4), 3 - numbers, -2)

    def sign(alleles: Array) -> Array:
        forward, backward = (
            (alleles == pair[: len(alleles)]).all(0) for pair in (numbers[:2], numbers[1::-1])
        )
        return forward.astype(int) - backward

    same, across = sign(numbers[2:]), sign(complements[2:])
    known = numbers.min(axis=0) >= 0
    own_longer, their_longer = _longer(lengths[:2], letters[:2]), _longer(lengths[2:], letters[2:])
    by_length = own_longer * their_longer * ~known
    indel_and_not = (letters[2:].any(axis=0) & lengths[:2].all(axis=0)) | (
        letters[:2].any(axis=0) & lengths[2:].all(axis=0) & (len(theirs) == 2)
    )
    agreement = np.select(
        [by_length != 0, indel_and_not, ~known, same != 0, across != 0],
        [BY_LENGTH, DISAGREE, UNCHECKED, SAME, OTHER_STRAND],
        DISAGREE,
    )
    signs = np.where(known, np.where(same != 0, same, across), by_length)
    return Compared(agreement, signs, complements[0] == numbers[1], own_longer != 0)


def signs_by_strand(compared: Compared) -> Array:
    """A/T and C/G read the same from either strand. They take the others' strand, if that is all one."""
    others = compared.agreement[~compared.is_palindrome & (compared.agreement > BY_LENGTH)]
    is_one_strand = len(others) >= _FEWEST and np.mean(others == OTHER_STRAND) < _STRAYS
    return compared.signs * (is_one_strand | ~compared.is_palindrome)


def _both_ways(owners: Array, ways: Array) -> Array:
    size = owners.max(initial=0) + 1
    return (np.bincount(owners, ways > 0, size) * np.bincount(owners, ways < 0, size) > 0)[owners]


def mirrored(
    sites: Sites, rows: Array, found: Array, compared: Compared, by_id: Array
) -> tuple[Array, Array]:
    """Masks of the pairs that join an indel to its mirror image, and of those that may.

    An insertion (REF A, ALT AT) and a deletion (REF AT, ALT A) have the same two alleles. Only their order
    tells them apart, and it counts if the other variants show that both files keep one order.
    """
    ways = compared.signs
    if not compared.is_indel.any():
        return compared.is_indel, compared.is_indel
    if sites.reference is not None and sites.effect is not None:
        ways = np.where(mask(pc.equal(sites.reference.take(rows), sites.effect.take(rows))), -ways, ways)
    others = ways[~compared.is_indel & ~compared.is_palindrome & (ways != 0)]
    ways = ways * compared.is_indel
    has_rival = _both_ways(rows, ways) | _both_ways(found, ways) | (np.bincount(rows, ways != 0)[rows] > 1)
    usual = np.sign(others.sum())
    if len(others) < _FEWEST_FOR_RIVALS or np.mean(others != usual) >= _STRAYS:
        return np.zeros(len(rows), bool), has_rival
    could_be_other = ~by_id & (compared.agreement == SAME) & (len(others) >= _FEWEST)
    wrong = (ways == -usual) & (has_rival | could_be_other)
    return wrong, np.zeros(len(rows), bool)
