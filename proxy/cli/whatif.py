import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.asked_again import Side, was_asked_again
from proxy.base.errors import ShimtapError
from proxy.cli import options
from proxy.cli.output import (
    print_json,
    print_line,
    print_lines,
    print_notes,
    print_report_table,
    say,
    say_line,
    warn,
)

if TYPE_CHECKING:
    from proxy.base.records import Session
    from proxy.reports.analysis.whatif.answers import AskedAgain
    from proxy.reports.analysis.whatif.projection import Projection
    from proxy.runner.whatif.plan import Question
    from proxy.store.archive import Archive

_SESSION = options.session_argument("SESSION|FILE", "A name, a unique prefix of one, 'last', or a recording.")
_UPSTREAM = "Ask each main turn again there: a base URL, a configured name or 'offline'."
_CONTROL_UPSTREAM = "Where the unchanged model is. Default: where it was recorded, if that is named or on this machine."
_INTERRUPTED = 128 + signal.SIGINT


def whatif(
    context: typer.Context,
    reference: Annotated[str, _SESSION],
    variant: Annotated[
        list[str] | None, options.option("FILE", "By itself: the cost with this variant's edits.")
    ] = None,
    upstream: Annotated[str | None, options.option("URL|offline", _UPSTREAM)] = None,
    model: Annotated[str | None, options.option("NAME", "Ask each main turn again of this model.")] = None,
    control: Annotated[bool, options.switch("--control", "Also ask the unchanged model, to see the noise.")] = False,
    control_upstream: Annotated[str | None, options.option("URL|NAME", _CONTROL_UPSTREAM)] = None,
    yes: Annotated[bool, options.switch("--yes", "Spend the stated cost without asking.")] = False,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    decoding: options.Decoding = None,
    context_window: options.ContextWindow = None,
    on_overflow: options.OnOverflow = None,
    repair: options.Repair = None,
    tool_calls: options.ToolCalls = None,
    session: options.SessionName = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    price_as: options.PriceAs = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """From a recording, and with no tool run: what a variant would cost, or what another model would do."""
    # Only a flag can lead to spending. An upstream or a model in the settings does not.
    if (upstream or model) and price_as:
        raise ShimtapError("--price-as is for a projection; a model that is asked again costs its own price")
    if upstream or model:
        _ask_again(context, reference, control or bool(control_upstream), control_upstream, yes=yes, as_json=as_json)
    elif control or control_upstream:
        raise ShimtapError("--control asks a model, so it needs a change to compare with: --upstream or --model")
    else:
        _read(context, reference, price_as, as_json=as_json)


@contextmanager
def _opened(context: typer.Context, reference: str) -> Iterator[tuple["Archive", "Session"]]:
    """A recording is read into a store of its own, which is thrown away."""
    from tempfile import TemporaryDirectory

    from proxy.store.archive import Archive
    from proxy.store.database import Database

    if not Path(reference).is_file():
        archive = options.open_archive(context)
        yield archive, archive.session(reference)
        return
    with (
        TemporaryDirectory(prefix="shimtap-", ignore_cleanup_errors=True) as folder,
        closing(Database(f"{folder}/recording.db", create=True)) as database,
    ):
        archive = Archive(database)
        yield archive, _imported(archive, Path(reference))


def _imported(archive: "Archive", file: Path) -> "Session":
    from proxy.store.importing import import_session
    from proxy.store.recording.file import read_ropes

    return archive.session(import_session(archive, *read_ropes(file)).session)


def _check_is_a_recording(session: "Session") -> None:
    """After one `whatif`, `last` names its answers."""
    if was_asked_again(session.tags):
        raise ShimtapError(f"'{session.name}' holds the answers of a whatif; name its recording, '{session.parent}'")


def _read(context: typer.Context, reference: str, price_as: str | None, *, as_json: bool) -> None:
    """The projection, or the report of an earlier `whatif`."""
    from proxy.reports.analysis.timeline import read_timeline
    from proxy.reports.analysis.whatif.answers import asked_again
    from proxy.reports.analysis.whatif.projection import project, without_edits

    settings = options.settings_from(context)
    with _opened(context, reference) as (archive, session):
        if was_asked_again(session.tags) and not context.params["variant"]:
            _print_answers(asked_again(archive, session, settings), as_json=as_json)
        elif settings.variant:
            _check_is_a_recording(session)
            timeline = read_timeline(archive, session)
            projection = project(timeline, settings.variant, settings, price_as, without_edits(archive, timeline))
            _print_projection(projection, as_json=as_json)
        else:
            raise ShimtapError("say what to change: --variant calls no model, and --upstream or --model asks one")


def _ask_again(
    context: typer.Context, reference: str, control: bool, control_upstream: str | None, *, yes: bool, as_json: bool
) -> None:
    from proxy.reports.analysis.timeline import read_timeline
    from proxy.reports.analysis.whatif.answers import asked_again
    from proxy.reports.analysis.whatif.projection import launch_keys, launch_keys_warning
    from proxy.runner.whatif.asking import session_names
    from proxy.runner.whatif.destinations import Destinations
    from proxy.runner.whatif.plan import questions_for

    settings = options.settings_from(context)
    is_file = Path(reference).is_file()
    with _opened(context, reference) as (source, recorded):
        _check_is_a_recording(recorded)
        destinations = Destinations(settings, control_upstream, is_file)
        questions = questions_for(source, read_timeline(source, recorded), destinations, control=control)
    archive = options.open_archive(context, create=is_file)
    names = session_names(archive, settings.session)
    if settings.variant and (keys := launch_keys(settings.variant, recorded.agent)):
        warn(launch_keys_warning(keys))
    _confirm(questions, yes=yes)
    if is_file:  # the relay finds reasoning state in the store, and the report its recorded answers
        recorded = _imported(archive, Path(reference))
    exit_code = _ask(archive, recorded, names, questions)
    if changed := archive.session_named(names["changed"]):  # unless the store took nothing
        _print_answers(asked_again(archive, changed, settings), as_json=as_json)
    raise typer.Exit(exit_code)


def _confirm(questions: list["Question"], *, yes: bool) -> None:
    from proxy.reports.rendering.whatif import expected_cost_line
    from proxy.runner.whatif.plan import expected_costs

    for expected in expected_costs(questions):
        say_line(expected_cost_line(expected))
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise ShimtapError("nothing was asked: there is no terminal at which to agree to this cost, so pass --yes")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ShimtapError("nothing was asked")


def _ask(archive: "Archive", recorded: "Session", names: dict[Side, str], questions: list["Question"]) -> int:
    """Returns the exit code. However the asking ends, what was answered is then reported."""
    import logging

    from proxy.cli.process import tune_for_serving
    from proxy.cli.progress import with_progress
    from proxy.relay.server.call_log import log_to_stderr
    from proxy.runner.whatif.asking import Asker

    log_to_stderr(logging.WARNING)
    tune_for_serving()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    answered = 0
    try:
        with Asker(archive, recorded, names) as asker:
            for _, record in with_progress("Asking", asker.answers(questions), len(questions)):
                answered += record.call.outcome == "ok"
    except KeyboardInterrupt:
        say("shimtap: interrupted; the answers so far are kept")
        return _INTERRUPTED
    except ShimtapError as error:
        say_line(f"shimtap: {error}")
    return 0 if answered == len(questions) else 1


def _print_answers(report: "AskedAgain", *, as_json: bool) -> None:
    from proxy.reports.rendering import whatif as words

    if as_json:
        print_json(report)
    else:
        print_line(words.verdict(report), "bold")
        print()
        print_report_table(words.totals_table(report))
        print_notes(words.cost_notes(report))
        print()
        print_report_table(words.turn_table(report))
        print_lines(words.differing_lines(report, shutil.get_terminal_size((120, 24)).columns))
        print()
        stored = report.changed
        print_notes([f"Stored as {stored.session}. The viewer has every answer whole at /whatif/{stored.id}"])
    warn(*report.warnings)


def _print_projection(projection: "Projection", *, as_json: bool) -> None:
    from proxy.reports.rendering import costs
    from proxy.reports.rendering.whatif import projection_sentence, projection_table

    if as_json:
        print_json(projection)
    else:
        print_line(projection_sentence(projection), "bold")
        print()
        print_report_table(projection_table(projection))
        print()
        print_notes([*costs.legend([projection.recorded.pricing]), projection.assumes])
    warn(*projection.warnings)
