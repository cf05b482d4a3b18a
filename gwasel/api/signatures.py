"""Gives the API's functions the keywords that their options declare.

`help` reads them from here. Editors read gwasel/__init__.pyi, which `python -m tests.stub` writes.
"""

import inspect
import textwrap
from annotationlib import Format
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from gwasel.options.base import PATH, Options


class _Hint(str):
    def __repr__(self) -> str:
        return str(self)


def takes[Function: Callable[..., Any]](kind: type[Options]) -> Callable[[Function], Function]:
    def declare(function: Function) -> Function:
        *leading, _ = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        own = {each.name for each in leading}
        defaults = {item.name: item.default for item in fields(kind)}
        parameters = [each.replace(annotation=_Hint(each.annotation)) for each in leading]
        offered = {
            name: (item.kind.hint, item.help) for name, item in kind.declared().items() if name not in own
        }
        offered["config"] = (PATH, "Options as TOML, or a manifest to replay.")
        lines = []
        for name, (hint, about) in offered.items():
            default = None if defaults.get(name) == () else defaults.get(name)
            annotation = _Hint(hint + " | None" * (default is None and hint != "Any"))
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
            lines.append(
                textwrap.fill(f"{name}: {about}", 100, initial_indent="    ", subsequent_indent="        ")
            )
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=_Hint("Result"))
        return function

    return declare
