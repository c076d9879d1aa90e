"""The options that choose sessions, the same for every command that takes them.

A command declares all six, under these names, and asks `selection_from` for the result:

    first_day: filters.Since = None, last_day: filters.Until = None, of_agents: filters.Agents = None,
    of_models: filters.Models = None, folder: filters.Folder = None, tags: filters.Tags = None

`until`, `agents` and `model` would be taken for the settings with those names.
"""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.days import parse_day
from proxy.cli.options import option

if TYPE_CHECKING:
    from proxy.store.selection import Selection

Since = Annotated[str | None, option("DAY", "From this local day on: a date, today, or days ago as in 7d.", "--since")]
Until = Annotated[str | None, option("DAY", "Up to the end of this day.", "--until")]
Agents = Annotated[list[str] | None, option("NAME", "Only this agent. Repeatable.", "--agent")]
Models = Annotated[list[str] | None, option("NAME", "Only this model. Repeatable.", "--model")]
Folder = Annotated[str | None, option("PATH", "Only work in this folder, or below it.", "--folder")]
Tags = Annotated[list[str] | None, option("KEY[=VALUE]", "Only sessions with this tag. Repeatable.", "--tag")]


def selection_from(context: typer.Context) -> "Selection":
    """The selection that the command's filters make. It equals `Selection()` if none was given."""
    from proxy.cli.options import settings_from
    from proxy.reports.analysis.session.origin import in_folder
    from proxy.store.selection import Selection

    given = context.params
    since, until = _day(given["first_day"], "--since"), _day(given["last_day"], "--until")
    if since and until and since > until:
        raise typer.BadParameter(f"{since} is after --until, which is {until}.", param_hint="--since")
    selection = Selection(
        agents=list(given["of_agents"] or ()),
        models=list(given["of_models"] or ()),
        tags=list(given["tags"] or ()),
        since=since,
        until=until,
    )
    if given["folder"]:
        selection.sieve = in_folder(given["folder"], settings_from(context))
    return selection


def _day(text: str | None, flag: str) -> date | None:
    try:
        return None if text is None else parse_day(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None
