"""An option that takes one value keeps the last that it is given. That gets a warning."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from memorix_cli import output

_ADVICE = {
    "--identity-path": "To key on several fields, use --identity-paths a,b.",
    "--where": "Join the conditions with `and`, in JSON.",
}


def _warn_of_repeats(command: TyperCommand | TyperGroup, context: Any, arguments: list[str]) -> None:
    if context.resilient_parsing:
        return
    # A command and the groups above it share `meta`, and the common options may stand at any of them.
    seen: Counter[str] = context.meta.setdefault(__name__, Counter())
    _, _, given = command.make_parser(context).parse_args(list(arguments))
    for option in given:
        if isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
            seen[name := option.opts[0]] += 1
            if seen[name] == 2:
                text = f"Warning: {name} is given more than once, and only the last is used."
                output.note(f"{text} {_ADVICE.get(name, '')}".rstrip(), "yellow")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _warn_of_repeats(self, ctx, args)
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _warn_of_repeats(self, ctx, args)
        return super().parse_args(ctx, args)
