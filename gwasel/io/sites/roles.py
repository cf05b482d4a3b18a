"""Which of a table's columns plays which role, from their names and from what the user says."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gwasel.core.errors import InputError, listing, suggestion
from gwasel.io.sites.columns import (
    CHOOSABLE,
    FIRST_OF_ID,
    FOR_ONE_ALLELE,
    FREQUENCY_OF,
    HARMONISED,
    LAST_OF_ID,
    LAYOUTS,
    MUNGED,
    NAMES,
    PAIRS,
    SIGNED,
    STATISTICS,
)
from gwasel.io.tables.table import fold

OF_ID = (LAST_OF_ID, FIRST_OF_ID)

_SEVERAL = ("ID", "TRAIT")
_OF_ONE_TRAIT = re.compile(r"(?:BETA[._]|LOG10P\.)(.+)", re.IGNORECASE)
_ALLELES = {*NAMES["A1"], *NAMES["A2"], *(name for pair in PAIRS for name in pair[:2])}
_FOR_ONE_ALLELE = _ALLELES.union(*(NAMES[role] for role in FOR_ONE_ALLELE))

SITE_KEYS = (*NAMES["ID"], *NAMES["CHR"], *NAMES["POS"], *sorted(_ALLELES))
"""Columns that say which variant a row is about."""

Known = dict[str, str]
"""A name as `columns` spells it -> the column that goes by it."""


@dataclass
class Roles:
    columns: dict[str, list[str]]  # only ID and TRAIT have more than one
    layouts: list[str] = field(default_factory=list)
    chosen: frozenset[str] = frozenset()  # the roles that the user gave
    either: tuple[str, str] | None = None  # in place of A2: two columns, of which A1 repeats one
    is_open: bool = False  # whether the header leaves the effect's allele in doubt
    is_munged: bool = False
    frequency_of: str | None = None  # the column of alleles that FREQ is tied to
    trait: str | None = None  # the one whose columns these are

    def __getitem__(self, role: str) -> str | None:
        return next(iter(self.columns.get(role, ())), None)

    def used(self) -> set[str]:
        named = {name for names in self.columns.values() for name in names}
        return named.union(self.either or (), filter(None, [self.frequency_of]))

    def __str__(self) -> str:
        shown = {role: " or ".join(self.columns[role]) for role in self.columns}
        shown |= {"A2": "the other of {} and {}".format(*self.either)} if self.either else {}
        order = [role for role in dict.fromkeys([*CHOOSABLE, *shown]) if role in shown]
        return ", ".join(f"{role}={shown[role]}" for role in order)


def _find(known: Known, patterns: Iterable[str]) -> list[str]:
    return [known[name] for pattern in patterns for name in known if re.fullmatch(pattern, name)]


def _by_name(known: Known) -> dict[str, list[str]]:
    return {role: [known[name] for name in names if name in known] for role, names in NAMES.items()}


def _pair_alleles(roles: Roles, known: Known) -> None:
    """Fills in whichever of A1 and A2 no name has settled."""
    pairs = [(known[a], known[b], differ) for a, b, differ in PAIRS if a in known and b in known]
    columns = roles.columns
    if roles["A1"] is None and roles["A2"] is not None:
        partners = [b if a == roles["A2"] else a for a, b, _ in pairs if roles["A2"] in (a, b)]
        columns["A1"] = partners[:1]
    if roles["A1"] is None and "A1" in known and not any(known["A1"] in pair for pair in pairs):
        columns["A1"] = [known["A1"]]  # PLINK's, alone or beside REF and ALT
    if roles["A1"] is None and pairs:
        first, second, roles.is_open = pairs[0]
        columns["A1"], columns["A2"] = [first], [second]
    if (effect := roles["A1"]) is None:
        columns["A1"], roles.is_open = [LAST_OF_ID], True
    elif roles["A2"] in (None, effect) and effect not in OF_ID:
        partners = [b if a == effect else a for a, b, _ in pairs if effect in (a, b)]
        named = [known[name] for name in NAMES["A1"] if name in known] if roles["A2"] else []
        columns["A2"] = (partners + named)[:1]
        roles.either = pairs[0][1::-1] if pairs and not columns["A2"] else None


def _tidied(roles: Roles) -> Roles:
    roles.columns = {
        role: list(dict.fromkeys(names))[: None if role in _SEVERAL else 1]
        for role, names in roles.columns.items()
        if names
    }
    return roles


def site_roles(names: list[str]) -> Roles:
    """Of any table about variants."""
    known = {fold(name): name for name in reversed(names)}
    roles = Roles({role: _by_name(known)[role] for role in ("ID", "CHR", "POS", "A1", "A2", "REF")})
    _pair_alleles(roles, known)
    return _tidied(roles)


def _chosen(source: str, names: list[str], columns: Iterable[str]) -> dict[str, list[str]]:
    """What --columns says. `none` leaves a role empty."""
    folded = {fold(name): name for name in reversed(names)}
    chosen: dict[str, list[str]] = {}
    for role, _, name in (item.partition("=") for item in columns):
        if role not in CHOOSABLE:
            raise InputError(
                f"--columns: there is no role {role}.{suggestion(role, CHOOSABLE)} There are:"
                f" {', '.join(CHOOSABLE)}."
            )
        if name in names or fold(name) in folded:
            chosen[role] = [name if name in names else folded[fold(name)]]
        elif fold(name) == "NONE" or (role == "A1" and fold(name) in OF_ID):
            chosen[role] = [fold(name)] * (fold(name) != "NONE")
        else:
            raise InputError(
                f"--columns: {source} has no column '{name}'.{suggestion(name, names)} It has:"
                f" {listing(names, 30)}."
            )
    return chosen


def pick_trait(source: str, traits: list[str], wanted: str | None) -> str:
    """Among those that have columns of their own."""
    found = [trait for trait in traits if wanted is None or fold(trait) == fold(wanted)]
    if len(found) != 1:
        raise InputError(
            f"{source} has the traits or populations {listing(traits, 12)}"
            + (". Choose one with --trait." if wanted is None else f", and no '{wanted}' for --trait.")
        )
    return found[0]


def _of_one_trait(source: str, known: Known, wanted: str | None) -> tuple[Known, str | None]:
    """Pan-UKB's names end with a population, and those of regenie's --no-split with a trait."""
    traits = list(dict.fromkeys(m[1] for name in known.values() if (m := _OF_ONE_TRAIT.fullmatch(name))))
    folded = list(map(fold, traits))
    is_plain = any(name in known for role in SIGNED for name in NAMES[role])
    if not traits or (is_plain and fold(wanted or "") not in folded):
        return known, None
    trait = pick_trait(source, traits, wanted or ("meta" if "META" in folded else None))
    ends = (f".{fold(trait)}", f"_{fold(trait)}")
    own = {name[: -len(ends[0])]: column for name, column in known.items() if name.endswith(ends)}
    others = {name for role in STATISTICS for name in NAMES[role] if is_plain or len(traits) > 1}
    return {name: column for name, column in known.items() if name not in others} | own, trait


def _of_one_family(source: str, known: Known, chosen: dict[str, list[str]]) -> Known:
    """Harmonising may swap the alleles, so alleles and effects are both harmonised, or both original."""
    marked = {name.removeprefix(HARMONISED): known[name] for name in known if name.startswith(HARMONISED)}
    directed = {name: column for name, column in marked.items() if name in _FOR_ONE_ALLELE}
    if not directed:
        return known | marked
    asked = {name in directed.values() for role in FOR_ONE_ALLELE for name in chosen.get(role, ())}

    def is_whole(names: Known) -> bool:
        effects = any(name in names for role in SIGNED for name in NAMES[role])
        return (effects or any(map(chosen.get, SIGNED))) and not _ALLELES.isdisjoint(names)

    if asked != {True} and not (is_whole(directed) and not asked):
        if len(asked) > 1 or (_ALLELES.isdisjoint(known) and not chosen.get("A1")):
            raise InputError(
                f"{source}: harmonised (hm_) and original columns cannot be paired, since harmonising swaps"
                " some alleles. Give alleles and effects of one kind."
            )
        return known | {name: column for name, column in marked.items() if name not in directed}
    return {name: column for name, column in known.items() if name not in _FOR_ONE_ALLELE} | marked


def result_roles(source: str, names: list[str], columns: Iterable[str], trait: str | None) -> Roles:
    """Of association results. `columns` and `trait` are the options of those names."""
    chosen = _chosen(source, names, columns)
    known = {fold(name): name for name in reversed(names)}
    known = dict(reversed(known.items()))
    roles = Roles({}, chosen=frozenset(chosen))
    if not any(map(chosen.get, SIGNED)):
        known, roles.trait = _of_one_trait(source, known, trait)
    known = _of_one_family(source, known, chosen)
    found = roles.columns = _by_name(known)
    for layout in LAYOUTS:
        if all(_find(known, [mark]) for mark in layout.marks):
            if layout.refusal and not any(map(chosen.get, SIGNED)):
                raise InputError(f"{source} {layout.refusal}")
            roles.layouts.append(layout.name)
            for role, patterns in layout.roles.items():
                own = _find(known, patterns)
                spelled = [pattern for pattern in patterns if pattern in OF_ID and _ALLELES.isdisjoint(known)]
                usual = found.get(role, []) if patterns else []
                found[role] = usual + own + spelled if role == "A1" else own + usual
    # Statistics that the user has passed over belong to another analysis, and so do those beside them.
    if any(found[role] and chosen.get(role) not in (None, [], found[role][:1]) for role in STATISTICS):
        found |= {role: [] for role in STATISTICS}
    if "N" in chosen:
        found |= {role: [] for role in ("HALF_N", "TWICE_N", "COPIES", "N_CASES", "N_CONTROLS")}
    if "FREQ" in chosen:
        found |= {role: [] for role in ("COPIES", "NO_COPY", "ONE_COPY", "TWO_COPIES")}
    if "A2" in chosen and "A1" not in chosen and found["A1"][:1] == chosen["A2"]:
        found["A1"] = []
    found |= chosen | ({"ID": chosen["ID"] + found["ID"]} if chosen.get("ID") else {})
    _pair_alleles(roles, known)
    _tidied(roles)

    frequency = fold(roles["FREQ"] or "")
    tied = [known[name] for name, own in FREQUENCY_OF.items() if frequency in own and name in known]
    roles.frequency_of = next(iter(tied), None)
    roles.is_munged = (
        tuple(map(fold, names[: len(MUNGED)])) == MUNGED
        and fold(roles["A1"] or "") == "A1"
        and not (tied or roles.layouts)
    )
    roles.is_open = (roles.is_open or roles.is_munged) and roles.chosen.isdisjoint(("A1", "A2"))
    return roles
