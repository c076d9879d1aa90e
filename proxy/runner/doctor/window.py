"""Whether the model's window is large enough for agents: by what the server says, and by what it does."""

from collections.abc import Iterator

from proxy.agents import AGENTS
from proxy.base.records import Record
from proxy.base.wording import duration
from proxy.relay.upstreams.server_facts import ServerFacts
from proxy.runner.doctor.visit import PATIENCE_S, Check, Visit
from shims.tokens import text_tokens

_AGENT_SIZED_TOKENS = 12_000
_ROOM_TO_WORK = 12_000  # beyond an agent's first request: a few files, and its replies
_FILLER = "Keep each change small, explain the reason for it, and run the tests before you report back.\n"
_SLOW_MS = 30_000


def checks(visit: Visit, facts: ServerFacts) -> Iterator[Check]:
    """A server that gives no window and takes a large request whole leaves nothing to report."""
    record = _agent_sized_request(visit)
    if problem := _problem(visit, record, facts):
        yield problem
    elif facts.window:
        took = duration(record.call.total_ms)
        yield visit.check("large request", "ok", f"about {_AGENT_SIZED_TOKENS:,} tokens were read in {took}")
    was_cut = any(caution.kind == "input_lost" for caution in record.detail.warnings)
    if window := facts.window or (record.call.input_tokens if was_cut else None):
        yield _window(visit, window, facts)


def _agent_sized_request(visit: Visit) -> Record:
    system = _FILLER * (_AGENT_SIZED_TOKENS // text_tokens(_FILLER))
    return visit.ask([{"role": "system", "content": system}, {"role": "user", "content": "Say OK."}], max_tokens=16)[0]


def _problem(visit: Visit, record: Record, facts: ServerFacts) -> Check | None:
    name, sent = "large request", f"a request of about {_AGENT_SIZED_TOKENS:,} tokens, like an agent's first,"
    failure = record.detail.failure
    if failure and failure.kind == "overflow":
        advice = facts.server.how_to_enlarge
        cause = failure.message.removesuffix(f"; {advice}")  # our own refusal ends with it
        return visit.check(name, "failed", f"{sent} does not fit: {cause}", advice)
    if any(caution.kind == "input_lost" for caution in record.detail.warnings):
        detail = f"{sent} was cut to {record.call.input_tokens:,} with no error"
        return visit.check(name, "failed", detail, facts.server.how_to_enlarge)
    if (record.call.total_ms or 0) > _SLOW_MS:
        took = f"more than {PATIENCE_S} s" if failure else duration(record.call.total_ms)
        advice = "agents will be slow to begin; use a GPU, a smaller model, or an agent with a short prompt"
        return visit.check(name, "warning", f"{sent} took {took}", advice)
    if failure:
        return visit.check(name, "failed", f"{sent} got {failure.status}: {failure.message}", "see the server's log")
    return None


def _window(visit: Visit, window: int, facts: ServerFacts) -> Check:
    groups: dict[str, list[str]] = {"room to work": [], "only the prompt fits": [], "too small": []}
    roomy, tight, too_small = groups.values()
    for agent in AGENTS.values():
        if window >= agent.opening_tokens + _ROOM_TO_WORK:
            roomy.append(agent.title)
        elif window > agent.opening_tokens:
            tight.append(agent.title)
        else:
            too_small.append(agent.title)
    cap = f", replies up to {facts.output_cap:,}" if facts.output_cap else ""
    fits = [f"{verdict} for {', '.join(titles)}" for verdict, titles in groups.items() if titles]
    detail = "; ".join([f"{window:,} tokens{cap}", *fits])
    if tight or too_small:
        return visit.check("context window", "warning", detail, facts.server.how_to_enlarge)
    return visit.check("context window", "ok", detail)
