"""`show --suggest`: write a variant from the findings of some sessions."""

from pathlib import Path

import typer

from proxy.base.errors import SettingsError, ShimtapError
from proxy.base.variant import parse_variant
from proxy.cli import options
from proxy.cli.output import print_exactly, print_json, say, say_line
from proxy.reports.analysis.timeline import read_timeline
from proxy.reports.analysis.whatif.suggestion import suggest
from proxy.reports.rendering.suggestion import variant_text

_NOTHING = (
    "shimtap: nothing to suggest, so no file was written: no finding is of outsized results, or of unused tools that "
    "the agent can do without. Other findings name their cure in `shimtap show`"
)


def write_suggestion(
    context: typer.Context, references: list[str], file: Path, price_as: str | None, *, as_json: bool
) -> None:
    parse_variant("", file)  # its name must do for a variant
    archive = options.open_archive(context)
    sessions = list({session.id: session for session in map(archive.session, references)}.values())
    suggestion = suggest([read_timeline(archive, each) for each in sessions], options.settings_from(context), price_as)
    if suggestion is None:
        say(_NOTHING)
        if as_json:
            print_json(None)
        return
    store = archive.database.name if context.params.get("db") else None
    content = variant_text(suggestion, sessions, file, store).encode(errors="replace")
    _create(file, content)
    if as_json:
        print_json(suggestion)
    else:
        print_exactly(content)
    say_line(f"shimtap: wrote {file}")


def _create(file: Path, content: bytes) -> None:
    try:
        with file.expanduser().open("xb") as opened:
            opened.write(content)
    except FileExistsError:
        raise SettingsError(f"--suggest: {file} exists, and is left as it is; name another file") from None
    except OSError as error:
        raise ShimtapError(f"cannot write {file}: {error.strerror}") from None
