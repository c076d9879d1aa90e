"""Whether a run passed, failed, or says nothing about its agent."""

from dataclasses import dataclass

from proxy.base.records import Call, Run
from proxy.base.terminal import one_line
from proxy.runner.study.workspace import ScriptResult, last_line
from proxy.store.studies import State
from shims.errors.failures import MODEL_NOT_FOUND
from shims.errors.mistakes import mistake_told_by
from shims.model import Failure

_ACCESS_REFUSED = (401, 402, 403, 404)  # the key, the credit or the model's name
_BUSY = (408, 429)
_DISPENSABLE = ("title", "commit_message", "next_speaker")  # an agent does its task without these
_OUTAGE_SHARE = 0.25  # of the time limit, lost to an upstream that then came back

Exchange = tuple[Call, Failure | None]


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    reason: str = ""


def unscored_verdict(run: Run, exchanges: list[Exchange]) -> Verdict | None:
    """Why the run says nothing about its agent, if so.

    This does not look at the check: making only failed runs again would flatter every agent.
    """
    needed = [(call, failure) for call, failure in exchanges if call.purpose not in _DISPENSABLE]
    ended = [(call, failure) for call, failure in needed if call.outcome in ("ok", "error", "cut")]
    if not ended:
        return None
    call, failure = ended[-1]
    if failure and call.source == "live" and _refuses_access(failure):
        return Verdict("refused", _described(failure))
    if failure and _is_outage(call, failure):
        return Verdict("outage", _described(failure))
    if run.timed_out_s and _lost_ms(needed) > _OUTAGE_SHARE * run.timed_out_s * 1000:
        return Verdict("outage", "it timed out after waiting long for an upstream that was failing")
    return None


def scored_verdict(run: Run, exchanges: list[Exchange], checked: ScriptResult | None, output: str) -> Verdict:
    """A crash or a timeout is a failure, whatever the check says."""
    if run.timed_out_s is not None:
        return Verdict("timed_out", f"after {run.timed_out_s:g} s")
    for _, failure in exchanges:
        if failure and failure.code == "session_budget":
            return Verdict("over_limit", failure.message.partition(". ")[0])
    if run.exit_code:
        return Verdict("crashed", f"exit {run.exit_code}: {last_line(output) or 'no output'}")
    if checked and checked.exit_code != 0:
        return Verdict("failed", checked.last_words)
    return Verdict("passed")


def _refuses_access(failure: Failure) -> bool:
    return failure.code == MODEL_NOT_FOUND or (failure.status in _ACCESS_REFUSED and not mistake_told_by(failure))


def _is_outage(call: Call, failure: Failure | None) -> bool:
    """A request that the upstream found too long or malformed is the agent's own, and a broken call the model's."""
    if failure is None or call.source != "live" or failure.kind == "overflow" or mistake_told_by(failure):
        return False
    return call.outcome == "cut" or failure.status >= 500 or failure.status in _BUSY


def _lost_ms(exchanges: list[Exchange]) -> float:
    """From the start of each call that met an outage to the start of the next."""
    next_starts = [call.started_at for call, _ in exchanges[1:]]
    return sum(
        next_start - call.started_at
        for (call, failure), next_start in zip(exchanges, next_starts, strict=False)
        if _is_outage(call, failure)
    )


def _described(failure: Failure) -> str:
    return f"{failure.status}: {one_line(failure.message, 200)}"
