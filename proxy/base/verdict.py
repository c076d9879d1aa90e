"""How a run is scored, in a study and outside one."""

from collections.abc import Iterable
from typing import Literal

from proxy.base.records import LIMIT_REACHED, Run
from proxy.base.terminal import last_line
from shims.model import Failure

Score = Literal["passed", "failed", "crashed", "timed_out", "over_limit"]


def score(
    run: Run, failures: Iterable[Failure | None], *, check_failure: str | None, output: str = ""
) -> tuple[Score, str]:
    """A run's score and its reason. A crash, a timeout or a limit fails the run, whatever the check says."""
    if run.timed_out_s is not None:
        return "timed_out", f"after {run.timed_out_s:g} s"
    for failure in failures:
        if failure and failure.code == LIMIT_REACHED:
            return "over_limit", failure.message.partition(". ")[0]
    if run.exit_code:
        return "crashed", f"exit {run.exit_code}: {last_line(output) or 'no output'}"
    if check_failure is not None:
        return "failed", check_failure
    return "passed", ""
