from typing import Annotated

import typer

from proxy.base.wording import counted
from proxy.cli import options
from proxy.cli.output import print_json, print_line
from proxy.cli.prune import print_shares, share_fields


def size(
    context: typer.Context,
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="List the N largest sessions.")] = 10,
    as_json: options.AsJson = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Say how large the store is, and which sessions take most of it."""
    from rich.filesize import decimal

    from proxy.store import pruning

    archive = options.open_archive(context)
    shares, total = pruning.size_of(archive)
    largest = sorted(shares, key=lambda share: -share.bytes)[:limit]
    store, calls = archive.database.name, sum(share.calls for share in shares)
    if as_json:
        counts = {"bytes": total, "sessions": len(shares), "calls": calls}
        print_json({"store": store, **counts, "largest": list(map(share_fields, largest))})
        return
    print_shares(largest)
    print_line(f"{decimal(total)} for {counted(len(shares), 'session')} and {counted(calls, 'call')}: {store}")
