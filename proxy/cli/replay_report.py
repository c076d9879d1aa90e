"""How a replay went, as `run` and `serve` say it at their end."""

import textwrap
from typing import TYPE_CHECKING

from proxy.cli.output import say
from proxy.terminal import one_line, printable
from proxy.wording import counted

if TYPE_CHECKING:
    from proxy.replay.player import Account

REPLAY_FAILED = 3  # the exit code

_DIFFS_SHOWN = 8


def report_replay(account: "Account", *, strict: bool) -> bool:
    """Whether the replay passed."""
    live = f", {account.live} live" if account.live else ""
    drift = f"drift in {counted(len(account.drift), 'place')}" if account.drift else "no drift"
    say(f"  replay: {account.played} of {account.recorded} recorded calls{live}, {drift}")
    for position, (number, found) in enumerate(account.drift):
        say(f"  drift at call {number}: {one_line(found.what)}")
        if position < _DIFFS_SHOWN:
            say(textwrap.indent(printable(found.diff), "    "))
    if account.unused:
        say(f"  unused recorded calls: {one_line(', '.join(map(str, account.unused)))}")
    for miss in account.misses:
        say(f"  miss: {one_line(miss, 1000)}")
    passed = account.passed(strict=strict)
    if not passed:
        say("  the replay failed" + ("" if account.misses else " because of --strict"))
    return passed
