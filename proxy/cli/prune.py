import re
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import NotFound, SettingsError
from proxy.cli import options
from proxy.cli.output import print_json, print_table

if TYPE_CHECKING:
    from proxy.store.pruning import Share

_MILLISECONDS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def prune(
    context: typer.Context,
    older_than: Annotated[str | None, options.option("AGE", "Sessions idle for longer than this: 12h, 30d.")] = None,
    max_size: Annotated[str | None, options.option("SIZE", "The longest idle, until the store fits: 500MB.")] = None,
    names: Annotated[list[str] | None, options.option("NAME", "This one, or 'last'. Repeatable.", "--session")] = None,
    dry_run: Annotated[bool, options.switch("--dry-run", "Say what would go, and delete nothing.")] = False,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Delete sessions and free their space. Safe while serving."""
    age = _quantity("--older-than", older_than, _MILLISECONDS, "90m, 12h, 30d or 8w")
    max_bytes = _quantity("--max-size", max_size, _BYTES, "500MB or 2GB")
    if age is None and max_bytes is None and not (names or dry_run):
        raise SettingsError(
            "say what to delete: --older-than AGE, --max-size SIZE or --session NAME. `shimtap size` only measures"
        )

    from rich.filesize import decimal

    from proxy.base.records import now_ms
    from proxy.store import pruning

    archive = options.open_archive(context)
    named = [archive.session(name) for name in names or ()]
    for name, session in zip(names or (), named, strict=True):
        if name not in (session.name, session.id, "last"):  # run twice, a prefix would find a second victim
            raise NotFound(f"no session '{name}'; to delete '{session.name}', give its whole name")
    rule = pruning.Rule(named, None if age is None else now_ms() - age, max_bytes)
    result = pruning.prune(archive, rule, dry_run=dry_run)

    deleted, calls = result.deleted, sum(share.calls for share in result.deleted)
    if as_json:
        sessions = list(map(share_fields, deleted))
        sizes = {"bytes_before": result.bytes_before, "bytes_after": result.bytes_after}
        print_json({"dry_run": dry_run, "sessions": sessions, "calls": calls, **sizes})
        return
    print_shares(deleted)
    print(
        f"{'Would delete' if dry_run else 'Deleted'} {len(deleted):,} session{'s' * (len(deleted) != 1)}: "
        f"{decimal(result.bytes_before)} before, {'about ' * dry_run}{decimal(result.bytes_after)} after."
    )


def share_fields(share: "Share") -> dict[str, object]:
    return {"session": share.session.name, "calls": share.calls, "bytes": share.bytes}


def print_shares(shares: "list[Share]") -> None:
    from rich.filesize import decimal

    if shares:
        rows = ((s.session.name, _day(s.session.last_at), s.calls, decimal(s.bytes)) for s in shares)
        print_table(("session", "last call", "calls", "size"), rows, left=2)


def _quantity(flag: str, text: str | None, units: dict[str, int], examples: str) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in units or text.strip().endswith("M"):  # months, minutes or megabytes?
        raise SettingsError(f"{flag}: '{text}' must be a number and a unit, such as {examples}")
    return int(float(found[1]) * units[found[2]])


def _day(epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms / 1000):%Y-%m-%d %H:%M}"
