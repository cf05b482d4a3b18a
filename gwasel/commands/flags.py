"""Makes a click command from declared options."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from gwasel.options.base import FLAG, Declared, Options, flag_of

if TYPE_CHECKING:
    from gwasel.api.result import Result

Finish = Callable[[Any, "Result"], int]
"""From the options and the API's result to an exit status."""


class _Flag(click.Option):
    """Takes raw text: the options themselves check it, as they do for config files and Python."""

    def __init__(self, name: str, declared: Declared, default: Any) -> None:
        kind = declared.kind
        flag = flag_of(name)
        self.group = declared.group
        if kind is FLAG:
            super().__init__([f"{flag}/--no-{flag[2:]}", name], default=None, help=declared.help)
            return

        def complete(ctx: click.Context, flag: click.Parameter, start: str) -> list[str]:
            return [choice for choice in kind.choices if choice.startswith(start)]

        shown = "" if default in (None, ()) else f" Default: {default}."
        super().__init__(
            [flag, name],
            type=click.Path(readable=False) if kind.is_path else click.STRING,
            metavar=kind.metavar,
            multiple=True,
            nargs=kind.n_words,
            help=declared.help + shown,
            callback=self._once_unless(kind.repeats),
            shell_complete=complete if kind.choices else None,
        )

    @staticmethod
    def _once_unless(repeats: bool) -> Callable[..., Any]:
        def check(ctx: click.Context, flag: click.Parameter, values: tuple[Any, ...]) -> Any:
            if len(set(values)) > 1 and not repeats:
                raise click.UsageError(f"{flag.opts[0]} was given twice, with different values.", ctx)
            if not values:
                return None
            return values if repeats else values[0]

        return check


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True
        if self.name == "bmu" and any(word.startswith("--annot") for word in args):
            raise click.UsageError("Annotations are for `gwasel ibmu`.", ctx)
        if (extra := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            raise click.UsageError(
                f"'{extra[0]}' belongs to no flag. Separate a list with commas, as in age,sex.", ctx
            )
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option):
                usage = ", ".join(flag.opts) + (f" {flag.metavar}" if flag.metavar else "")
                groups.setdefault(getattr(flag, "group", "Run"), []).append((usage, flag.help or ""))
        closing = {"Run": 1, "Clusters": 2}  # the other groups come first, as declared
        for title in sorted(groups, key=lambda title: closing.get(title, 0)):
            with formatter.section(title):
                formatter.write_dl(groups[title], col_max=26)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.epilog}\n")


def command(kind: type[Options], help: str, example: str, finish: Finish | None = None) -> click.Command:
    def run(**values: Any) -> None:
        from gwasel.commands.terminal import run_on_terminal  # slow to import

        raise SystemExit(run_on_terminal(kind, values, finish))

    defaults = {item.name: item.default for item in fields(kind)}
    flags: list[click.Parameter] = [
        _Flag(name, item, defaults[name]) for name, item in kind.declared().items()
    ]
    config = "Options as TOML, or a manifest to replay. The command line wins."
    flags.append(click.Option(["--config"], type=click.Path(readable=False), metavar="FILE", help=config))
    return _Command(
        kind.command, callback=run, params=flags, help=help, epilog=example, short_help=help.split("\n")[0]
    )
