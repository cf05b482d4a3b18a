"""How an option is declared, and how a value given as text or as Python is checked."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

from gwasel.core.errors import InputError, suggestion


@dataclass(frozen=True)
class Kind:
    """A kind of value. `convert` raises ValueError with the rest of "must be ..."."""

    metavar: str
    convert: Callable[[Any], Any]
    hint: str  # the types that Python may give
    choices: tuple[str, ...] = ()
    is_path: bool = False
    repeats: bool = False
    n_words: int = 1


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise ValueError("true or false")
    return str(value).lower() == "true"


def _text(value: Any) -> str:
    if not isinstance(value, str | int) or isinstance(value, bool) or not str(value).strip():
        raise ValueError("text")
    return str(value).strip()


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value) or "\0" in os.fspath(value):
        raise ValueError("a path")
    return os.path.expanduser(os.fspath(value))


def _source(value: Any) -> Any:
    """A path, or from Python the data themselves."""
    in_memory = hasattr(value, "shape") or isinstance(value, Mapping)
    return value if in_memory else _path(value)


def number(
    low: float = -math.inf, high: float = math.inf, *, whole: bool = False, open_ended: bool = False
) -> Kind:
    wanted = "a whole number" if whole else "a number"
    if high < 2**62:
        wanted += f" {'strictly ' * open_ended}between {low:,g} and {high:,.15g}"
    elif low > -math.inf:
        wanted += f" {'above' if open_ended else 'of at least'} {low:g}"

    def convert(value: Any) -> float:
        try:
            parsed = int(value) if whole and str(value).isdigit() else float(value)
            inside = low < parsed < high if open_ended else low <= parsed <= high
            valid = inside and math.isfinite(parsed) and not (whole and parsed % 1)
        except TypeError, ValueError, OverflowError:
            valid = False
        if not valid or isinstance(value, bool):
            raise ValueError(wanted)
        return int(parsed) if whole else parsed

    return Kind("N" if whole else "X", convert, "int" if whole else "float")


def count(low: int = 1, high: float = 2**62) -> Kind:
    return number(low, high, whole=True)


def choice(*choices: str) -> Kind:
    def convert(value: Any) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return word

    return Kind("|".join(choices), convert, f"Literal{list(choices)}", choices)


def listed(kind: Kind, metavar: str) -> Kind:
    """Values separated by commas, or given as a list."""
    either = "str | int" if kind.hint == "str" else kind.hint

    def convert(value: Any) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else [value]
        parts = [part for item in items for part in (item.split(",") if isinstance(item, str) else [item])]
        return tuple(kind.convert(part) for part in parts if str(part).strip())

    return Kind(
        metavar, convert, f"{either} | Sequence[{either}]" + " | str" * ("str" not in either), repeats=True
    )


def repeated(kind: Kind) -> Kind:
    def convert(value: Any) -> tuple[Any, ...]:
        return tuple(map(kind.convert, value if isinstance(value, list | tuple) else [value]))

    hint = "Any" if kind.hint == "Any" else f"{kind.hint} | Sequence[{kind.hint}]"
    return replace(kind, convert=convert, hint=hint, repeats=True)


def _roles(value: Any) -> tuple[str, ...]:
    """ROLE=NAME, with the role in upper case. From Python, a mapping will do."""
    items = (
        [f"{role}={name}" for role, name in value.items()]
        if isinstance(value, Mapping)
        else NAMES.convert(value)
    )
    pairs = [
        (role.strip().upper(), name.strip()) for role, _, name in (item.partition("=") for item in items)
    ]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
        raise ValueError("ROLE=NAME, as in A1=allele2,N=TotalN, with each role once")
    return tuple(map("=".join, pairs))


PATH = "str | PathLike[str]"
FLAG, TEXT = Kind("", _flag, "bool"), Kind("TEXT", _text, "str")
FILE, PREFIX = Kind("FILE", _path, PATH, is_path=True), Kind("PREFIX", _path, PATH, is_path=True)
TABLE = Kind("FILE", _source, "Any", is_path=True)
NAMES, SHARE = listed(TEXT, "A,B"), number(0, 1)
ROLES = Kind("ROLE=NAME,...", _roles, "str | Sequence[str] | dict[str, str]", repeats=True)


@dataclass(frozen=True)
class Declared:
    group: str
    kind: Kind
    help: str
    shapes_results: bool


def _unset(kind: Kind) -> Any:
    """The value of an option that has no default and was not given."""
    if kind is FLAG:
        return False
    return () if kind.repeats else None


def _is_set(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) > 0
    return value is not None and value is not False


def group(title: str, shapes_results: bool = True) -> Callable[..., Any]:
    """A way to declare the options that `--help` lists under this title."""

    def option(kind: Kind, help: str, default: Any = ...) -> Any:
        if default is ...:
            default = _unset(kind)
        return field(default=default, metadata={"declared": Declared(title, kind, help, shapes_results)})

    return option


def flag_of(name: str) -> str:
    return "--1" if name == "one" else "--" + name.replace("_", "-")


def name_of(key: str) -> str:
    """The option that a flag or a config key stands for."""
    name = key.strip().lstrip("-").replace("-", "_").lower()
    return "one" if name == "1" else name


@dataclass(frozen=True, kw_only=True)
class Options:
    command: ClassVar[str]
    kind: ClassVar[str]  # in the names of output files

    @classmethod
    def declared(cls) -> dict[str, Declared]:
        return {item.name: item.metadata["declared"] for item in fields(cls)}

    @classmethod
    def convert(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Check raw values one by one. None means not given."""
        declared, parsed = cls.declared(), {}
        for name, value in values.items():
            if name not in declared:
                key = flag_of(name)[2:]
                known = [flag_of(other)[2:] for other in declared]
                raise InputError(f"{cls.command} has no option '{key}'.{suggestion(key, known)}")
            try:
                if value is not None:
                    parsed[name] = declared[name].kind.convert(value)
            except ValueError as error:
                raise InputError(f"{flag_of(name)} must be {error}, not {value!r}.") from None
        return parsed

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        options = cls(**cls.convert(values))
        options.check()
        return options

    def check(self) -> None:
        """Refuse combinations that make no sense."""

    def given(self, *names: str) -> list[str]:
        """The flags, among these options, that have a value."""
        return [flag_of(name) for name in names if _is_set(getattr(self, name))]

    def require(self, needed: str, *dependants: str) -> None:
        if (flags := self.given(*dependants)) and not self.given(needed):
            raise InputError(f"{flags[0]} needs {flag_of(needed)}.")

    def exclusive(self, *names: str) -> None:
        if len(flags := self.given(*names)) > 1:
            raise InputError(f"{flags[0]} and {flags[1]} cannot be used together: choose one.")

    def record(self, path: Callable[[str], Any] = str) -> dict[str, Any]:
        """The options as JSON holds them, with each path passed through `path`."""

        def plain(value: Any, is_path: bool) -> Any:
            if isinstance(value, tuple):
                return [plain(item, is_path) for item in value]
            if value is None or not is_path:
                return value
            return path(value) if isinstance(value, str) else "(in memory)"

        return {name: plain(getattr(self, name), item.kind.is_path) for name, item in self.declared().items()}
