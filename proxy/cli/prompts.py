from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from proxy.base.errors import NoStore, ShimtapError
from proxy.base.terminal import one_line
from proxy.cli import options
from proxy.cli.output import (
    print_exactly,
    print_json,
    print_lines,
    print_report_table,
    say,
    say_line,
    warn,
)

if TYPE_CHECKING:
    from proxy.reports.analysis.prompts.catalogue import Catalogue

_NAMING = "An id, AGENT, AGENT@VERSION or a session. Add :N for its Nth variant."
_RAW = "Print only the system prompt, exactly as it was sent."
_UNMASKED = "Compare the texts as they were sent: with dates, folders and order."
_LATEST = "Only the latest of each purpose, as AGENT/PURPOSE.md, so that a new release shows in git as a diff."
_NONE_YET = "No prompts. Capture one with: shimtap run --upstream offline -- gemini --skip-trust -p hi"


class _ListByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["list", *args])


app = typer.Typer(cls=_ListByDefault, help="List, read, diff and export captured system prompts.")


def _catalogue(context: typer.Context, agent: str | None = None) -> "Catalogue":
    from proxy.reports.analysis.prompts.catalogue import Catalogue
    from proxy.reports.rendering.phrases import damage_warning

    catalogue = Catalogue(options.open_archive(context), options.settings_from(context), agent)
    if catalogue.damaged:
        warn(damage_warning(catalogue.damaged))
    return catalogue


@app.command("list")
def list_versions(
    context: typer.Context,
    agent: Annotated[str | None, typer.Argument(metavar="[AGENT]", help="Only this agent's.")] = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """List each distinct prompt. `shimtap prompts [AGENT]` does the same."""
    from proxy.reports.rendering.prompts import version_table

    try:
        versions = _catalogue(context, agent).versions
    except NoStore as error:
        say(f"shimtap: {error}")
        versions = []
    if as_json:
        print_json(versions)
    elif not versions:
        say(f"No prompts of '{one_line(agent)}'; `shimtap prompts` lists all." if agent else _NONE_YET)
    else:
        print_report_table(version_table(versions))


@app.command()
def show(
    context: typer.Context,
    reference: Annotated[str, typer.Argument(metavar="PROMPT", help=_NAMING)] = "last",
    number: Annotated[
        int | None, options.option("N", "Which of the version's texts, from 1. Default: the latest.", "--variant")
    ] = None,
    raw: Annotated[bool, options.switch("--raw", _RAW)] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Print a prompt as it was sent. Its tools follow, and the context that the agent added."""
    from proxy.reports.analysis.prompts.lookup import find, prompt_at
    from proxy.reports.rendering.prompts import prompt_lines

    catalogue = _catalogue(context)
    prompt = prompt_at(catalogue, find(catalogue, reference, number))
    if as_json:
        print_json(prompt)
    elif raw:
        print_exactly(prompt.text.as_bytes())
    else:
        print_lines(prompt_lines(prompt))


@app.command()
def diff(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="A", help=_NAMING)],
    new: Annotated[str, typer.Argument(metavar="B", help=_NAMING)],
    unmasked: Annotated[bool, options.switch("--unmasked", _UNMASKED)] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Show what changed in the text and in each tool. Exits with 0 if nothing did, 1 if something did, 2 on error."""
    from proxy.reports.analysis.prompts.diff import prompt_diff
    from proxy.reports.rendering.prompts import diff_lines, sameness

    try:
        found = prompt_diff(_catalogue(context), old, new, unmasked=unmasked)
    except ShimtapError as error:
        say_line(f"shimtap: {error}")
        raise typer.Exit(2) from None
    if as_json:
        print_json(found)
    elif found.same:
        say(sameness(found) + (" --unmasked shows those too." if found.hides_difference else ""))
    else:
        print_lines(diff_lines(found))
    raise typer.Exit(0 if found.same else 1)


@app.command()
def export(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Gets a folder for each agent.")],
    agent: Annotated[str | None, options.option("NAME", "Only this agent's.")] = None,
    latest: Annotated[bool, options.switch("--latest", _LATEST)] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Write each version as a Markdown file. They stay the same from run to run, to keep in git."""
    from proxy.reports.rendering.prompt_files import export_prompts
    from proxy.store.recording.masking import mask_text

    paths = [str(path) for path in export_prompts(_catalogue(context, agent), folder, mask_text, latest=latest)]
    if as_json:
        print_json(paths)
    elif paths:
        print_lines(("", path) for path in paths)
    else:
        say(_NONE_YET)
