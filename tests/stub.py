"""Writes gwasel/__init__.pyi, from which editors learn the API's keywords: `python -m tests.stub`."""

import inspect
import textwrap

from gwasel.api import FUNCTIONS
from tests.helpers import ROOT

PATH = ROOT / "gwasel" / "__init__.pyi"
_HEAD = """# Written by `python -m tests.stub` from the options' declarations. Do not edit.
# fmt: off
# ruff: noqa: E501
from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal

from gwasel.api.result import Result as Result
from gwasel.core.errors import InputError as InputError
from gwasel.core.errors import Interrupted as Interrupted

__version__: str
"""


def stub():
    parts = [_HEAD]
    for function in FUNCTIONS:
        parameters = list(inspect.signature(function).parameters.values())
        lines = [str(each) for each in parameters]
        lines.insert(sum(each.kind != each.KEYWORD_ONLY for each in parameters), "*")
        listed = textwrap.fill(
            " ".join(line.replace(" ", "\0") + "," for line in lines),
            108,
            initial_indent="    ",
            subsequent_indent="    ",
            break_on_hyphens=False,
            break_long_words=False,
        )
        about = (function.__doc__ or "").split("\n")[0]
        parts.append(
            f'def {function.__name__}(\n{listed.replace(chr(0), " ")}\n) -> Result:\n    """{about}"""\n'
        )
    return "\n".join(parts)


if __name__ == "__main__":
    PATH.write_text(stub())
