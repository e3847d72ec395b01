"""The command tree. Its modules import heavy libraries only inside commands, so that --help is quick."""

from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option, Typer, echo

from memorix_cli import (
    analytics,
    changing,
    inferring,
    landing,
    loading,
    objects,
    operating,
    packs,
    queries,
    records,
    repeats,
    runs,
    search,
    validation,
)
from memorix_cli.invocation import Invocation, command
from memorix_cli.mcp import mcp
from memorix_cli.pipelines.commands import run, scheduler
from memorix_cli.serve import serve
from memorix_cli.work import work


def _group(summary: str, **commands: Callable[..., None]) -> Typer:
    group = Typer(
        cls=repeats.Group,
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    for name, function in commands.items():
        group.command(name.removesuffix("_"), cls=repeats.Command)(function)
    return group


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(f"memorix {version('memorix-data')}")
        raise Exit


@command
def _leading_options(
    invocation: Invocation,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Accepts --version, and the common options, before a command's name."""


app = _group(
    "Run and use a Memorix data service.",
    serve=serve,
    mcp=mcp,
    load=loading.load,
    land=landing.land,
    get=records.get,
    query=queries.query,
    search=search.search,
    analytics=analytics.analytics,
    paths=queries.paths,
    work=work,
    history=records.history,
    delete=records.delete,
    run=run,
    scheduler=scheduler,
    update=changing.update,
    undo=changing.undo,
    runs=runs.runs,
    discover=packs.discover,
    topology=packs.topology,
    export=operating.export_org,
    import_=operating.import_org,
)
app.callback()(_leading_options)
app.add_typer(
    _group(
        "Infer, show, check and install packs.",
        infer=inferring.infer,
        validate=validation.validate_packs,
        show=packs.show,
        plan=packs.plan,
        ensure=packs.ensure,
    ),
    name="pack",
)
app.add_typer(_group("Check records offline.", validate=validation.validate_records), name="record")
app.add_typer(
    _group(
        "Work with records as flat objects.",
        create=objects.create,
        get=objects.get,
        update=objects.update,
        delete=objects.delete,
        find=objects.find,
    ),
    name="object",
)
app.add_typer(
    _group(
        "Manage API keys.", create=operating.create_key, list=operating.list_keys, revoke=operating.revoke_key
    ),
    name="keys",
)


def main() -> None:
    app(prog_name="memorix")
