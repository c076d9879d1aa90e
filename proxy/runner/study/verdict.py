"""Whether a run passed, failed, or says nothing about its agent."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from proxy.base.records import Call, Detail, Run
from proxy.base.terminal import last_line, one_line
from proxy.base.verdict import score
from proxy.runner.workspace import ScriptResult
from proxy.store.studies import Flag, State
from shims.errors.failures import MODEL_NOT_FOUND
from shims.errors.mistakes import mistake_told_by
from shims.model import Failure

_ACCESS_REFUSED = (401, 402, 403, 404)  # the key, the credit or the model's name
_BUSY = (408, 429)
_DISPENSABLE = ("title", "commit_message", "next_speaker")  # an agent does its task without these
_OUTAGE_SHARE = 0.25  # of a run's time, lost to an upstream that was failing or silent
_CANNOT_START = (126, 127)  # as a shell has it
_OLDER_GLIBC = re.compile(r"version `\w+_[\d.]+' not found")  # for which the loader exits with 1
_NO_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) .*")  # as Python and Node say it


class Exchange(NamedTuple):
    call: Call
    failure: Failure | None
    silent_ms: float = 0  # how long the upstream had sent nothing when the agent gave up on the call


@dataclass(frozen=True, slots=True)
class Verdict:
    state: State
    reason: str = ""
    flags: tuple[Flag, ...] = ()


def exchanges_of(calls: list[Call], details: dict[str, Detail]) -> list[Exchange]:
    return [
        Exchange(call, details[call.id].failure, _silent_ms(call, details[call.id]))
        for call in calls
        if call.kind == "generate"
    ]


def unscored_verdict(
    run: Run, exchanges: list[Exchange], output: str = "", *, is_walled: bool = False
) -> Verdict | None:
    """Why the run says nothing about its agent, if so.

    This does not look at the check: making only failed runs again would flatter every agent.
    """
    if not exchanges and (run.exit_code in _CANNOT_START or _OLDER_GLIBC.search(output)):
        return Verdict("interrupted", f"the agent did not start: {last_line(output) or f'exit {run.exit_code}'}")
    if is_walled and run.exit_code and not exchanges and (missing := _NO_MODULE.search(output)):
        why = one_line(missing[0], 200)
        return Verdict("interrupted", f"the agent did not start: {why}; --allow-read shows the sandbox more")
    needed = [each for each in exchanges if each.call.purpose not in _DISPENSABLE]
    if ended := [each for each in needed if each.call.outcome in ("ok", "error", "cut")]:
        call, failure, _ = ended[-1]
        if failure and call.source == "live" and _refuses_access(failure):
            return Verdict("refused", _described(failure))
        if failure and _is_outage(call, failure):
            return Verdict("outage", _described(failure))
    if run.timed_out_s and _lost_ms(needed) > _OUTAGE_SHARE * run.timed_out_s * 1000:
        return Verdict("outage", "it timed out after waiting long for an upstream that was failing or silent")
    if run.exit_code and run.wall_ms and needed and needed[-1].silent_ms > _OUTAGE_SHARE * run.wall_ms:
        return Verdict("outage", "the agent gave up on an upstream that was silent")
    return None


def scored_verdict(run: Run, exchanges: list[Exchange], checked: ScriptResult | None, output: str) -> Verdict:
    check_failure = checked.last_words if checked and checked.exit_code != 0 else None
    failures = [each.failure for each in exchanges]
    return Verdict(*score(run, failures, check_failure=check_failure, output=output))


def _refuses_access(failure: Failure) -> bool:
    return failure.code == MODEL_NOT_FOUND or (failure.status in _ACCESS_REFUSED and not mistake_told_by(failure))


def _is_outage(call: Call, failure: Failure | None) -> bool:
    """A request that the upstream found too long or malformed is the agent's own, and a broken call the model's."""
    if failure is None or call.source != "live" or failure.kind == "overflow" or mistake_told_by(failure):
        return False
    return call.outcome == "cut" or failure.status >= 500 or failure.status in _BUSY


def _lost_ms(exchanges: list[Exchange]) -> float:
    """The time lost to the upstream: its silences, and from each call that met an outage to the next call."""
    to_outages = sum(
        later.call.started_at - call.started_at
        for (call, failure, _), later in pairwise(exchanges)
        if _is_outage(call, failure)
    )
    return to_outages + sum(each.silent_ms for each in exchanges)


def _silent_ms(call: Call, detail: Detail) -> float:
    """How long the upstream had been silent on an abandoned call. Keep-alives before a token do not count."""
    if call.source != "live" or call.outcome not in ("cancelled", "interrupted") or call.total_ms is None:
        return 0
    reads = detail.attempts[-1].chunks if detail.attempts and call.ttft_ms is not None else []
    return call.total_ms - (reads[-1][0] if reads else 0)


def _described(failure: Failure) -> str:
    return f"{failure.status}: {one_line(failure.message, 200)}"
