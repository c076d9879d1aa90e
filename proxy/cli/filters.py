"""The options that choose sessions, the same for every command that takes them."""

import inspect
from collections.abc import Callable
from datetime import date
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proxy.base.days import parse_day
from proxy.cli.options import option, settings_from

if TYPE_CHECKING:
    from proxy.store.selection import Selection

# Parameters named `until`, `agents` and `model` would be taken for the settings with those names.
_FILTERS = {
    "first_day": Annotated[
        str | None, option("DAY", "From this local day on: a date, today, or days ago as in 7d.", "--since")
    ],
    "last_day": Annotated[str | None, option("DAY", "Up to the end of this day.", "--until")],
    "of_agents": Annotated[list[str] | None, option("NAME", "Only this agent. Repeatable.", "--agent")],
    "of_models": Annotated[list[str] | None, option("NAME", "Only this model. Repeatable.", "--model")],
    "folder": Annotated[str | None, option("PATH", "Only work in this folder, or below it.", "--folder")],
    "tags": Annotated[list[str] | None, option("KEY[=VALUE]", "Only sessions with this tag. Repeatable.", "--tag")],
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Offer the filters in the place of a command's keyword `selection`, which is `Selection()` if none is given."""

    @wraps(command)
    def filtered(context: typer.Context, **given: Any) -> None:
        others = {name: value for name, value in given.items() if name not in _FILTERS}
        command(context, selection=_selection_from(context), **others)

    parameters = list(inspect.signature(command).parameters.values())
    at = [parameter.name for parameter in parameters].index("selection")
    parameters[at : at + 1] = [
        parameters[at].replace(name=name, annotation=annotation, default=None) for name, annotation in _FILTERS.items()
    ]
    filtered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    filtered.__dict__["__signature__"] = inspect.Signature(parameters)
    return filtered


def _selection_from(context: typer.Context) -> "Selection":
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
