"""Options that several commands share. None means "not given", so that the environment and the file get their say."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proxy.cli.completion import session_names
from proxy.cli.progress import with_progress

if TYPE_CHECKING:
    from proxy.base.settings import Settings
    from proxy.store.archive import Archive


class TableFormat(StrEnum):
    table = "table"
    csv = "csv"
    markdown = "markdown"
    json = "json"


def option(metavar: str, about: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=about, show_default=False)


def switch(name: str, about: str) -> Any:
    return typer.Option(name, help=about, show_default=False)


def session_argument(metavar: str, about: str) -> Any:
    return typer.Argument(metavar=metavar, help=about, show_default=False, autocompletion=session_names)


SessionArgument = Annotated[str, session_argument("SESSION", "A name, a unique prefix of one, or 'last'.")]
Db = Annotated[str | None, option("PATH|URL", "The store. Default: traces.db in your data folder.")]
Config = Annotated[Path | None, option("FILE", "A TOML file of settings. Default: the one in your config folder.")]
AsJson = Annotated[bool, switch("--json", "Print JSON.")]
Format = Annotated[TableFormat, option("table|csv|markdown", "Default: table.", "--format")]
PriceAs = Annotated[str | None, option("MODEL", "Price every call as if this model had served it.")]

Upstream = Annotated[
    str | None,
    option(
        "URL|offline",
        "A base URL, a configured name or 'offline'. Default: the vendor, or for run the agent's own server.",
    ),
]
UpstreamDialect = Annotated[str | None, option("NAME", "What it speaks: chat (default), gemini, messages, responses.")]
Profile = Annotated[str | None, option("NAME", "Its provider's rules, if the URL does not tell: vllm, mistral, ...")]
Model = Annotated[str | None, option("NAME", "Send every call to this model, side calls included.")]
ForwardLogin = Annotated[
    bool | None, switch("--forward-login", "Let a subscription login go to the upstream, such as a company's gateway.")
]
VariantFile = Annotated[
    list[str] | None, option("FILE", "A TOML file of changes to the agent: its tools, prompt and more.")
]
Decoding = Annotated[str | None, option("greedy|off", "greedy (default) forces temperature=0, top_p=1 and seed=7.")]
SessionName = Annotated[str | None, option("NAME", "Record calls under this session name.")]

ContextWindow = Annotated[int | None, option("N", "The model's window in tokens. Default: what its server says.")]
OnOverflow = Annotated[
    str | None,
    option("error|trim", "trim makes a request fit by dropping old tool results. Default: only if the agent needs it."),
]
Repair = Annotated[str | None, option("on|off", "on (default) repairs mistakes in replies that have only one reading.")]
ToolCalls = Annotated[
    str | None, option("auto|native|prompted", "prompted is for models with no tool calling. Default: auto.")
]

MaxCalls = Annotated[int | None, option("N", "Stop a session after this many model calls.")]
MaxTokens = Annotated[int | None, option("N", "Stop a session once it has spent this many tokens.")]
MaxCost = Annotated[float | None, option("USD", "Stop a session once it has cost this much.")]

Replay = Annotated[
    str | None, option("SESSION|FILE", "Answer from a recording, or from a .toml script, instead of a model.")
]
OnMiss = Annotated[str | None, option("error|live", "What a request that is not in the recording gets.")]
Until = Annotated[int | None, option("N", "Replay N model calls, then go live.")]
Strict = Annotated[bool | None, switch("--strict", "Fail if the replay drifts or leaves recorded calls unused.")]
FailOn = Annotated[
    list[str] | None,
    option("LIST", "What fails the run, with exit code 3: results, context, prompt, tools, unused, check."),
]
OnDrift = Annotated[
    str | None, option("serve|live", "live replays until a tool result differs, and is live from there.")
]
Diffs = Annotated[bool | None, switch("--diffs", "Show every difference from the recording in full.")]
Faults = Annotated[
    list[str] | None,
    option("N:KIND", "Model call N gets a status such as 429, or cut, slow or overflow. Repeatable.", "--fault"),
]
Pace = Annotated[str | None, option("instant|recorded", "How fast to replay.")]
ReplayFailures = Annotated[bool | None, switch("--replay-failures", "Also replay the failed calls that were retried.")]
Masks = Annotated[list[str] | None, option("REGEX", "Text to ignore when matching a replay. Repeatable.", "--mask")]


def settings_from(context: typer.Context) -> "Settings":
    """The settings, with each of the command's options that is named after one."""
    from proxy.base.settings import Settings, load_settings

    given = {name: value for name, value in context.params.items() if name in Settings.model_fields and value != ()}
    if files := given.get("variant"):
        given["variant"], *more = files
        if more:
            raise typer.BadParameter("only a study takes several; put the changes in one file.", param_hint="--variant")
    config = context.params.get("config")
    settings = load_settings(Path(config) if config else None, **given)
    if settings.agents:
        from proxy.agents import declare

        declare(settings.agents)
    return settings


def open_archive(context: typer.Context, *, create: bool = False) -> "Archive":
    from proxy.store.archive import Archive
    from proxy.store.database import Database

    database = Database(settings_from(context).db, create=create)
    context.call_on_close(database.close)
    return Archive(database, lambda sessions: with_progress("Reading sessions", sessions))
