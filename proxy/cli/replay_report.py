"""How a replay went, as `run` and `serve` say it at their end."""

import textwrap
from typing import TYPE_CHECKING

from proxy.cli.output import say

if TYPE_CHECKING:
    from proxy.base.settings import Settings
    from proxy.replay.report import ReplayReport

REPLAY_FAILED = 3  # the exit code


def report_verdict(settings: "Settings", report: "ReplayReport | None", check_passed: bool | None = None) -> bool:
    """Whether the run passed: it had no miss, and nothing that `--fail-on` or `--strict` names."""
    from proxy.replay.report import criteria_of, failed_on
    from proxy.replay.report_text import report_lines

    failed = failed_on(criteria_of(settings), report, check_passed)
    for line in report_lines(settings, report, failed, has_flags=True):
        say(textwrap.indent(line, "  "))
    return not failed
