"""A session as a trajectory in ATIF, the format that evaluation tools read.

Each answered model call is an agent step, with its tools' results as the observation. Before it stands what its request
added to the conversation. Subagents are embedded trajectories. Side calls, such as titles and routing, are no part of
the story and count only in `extra` and in the total cost, which is the whole session's.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import zip_longest

from proxy.base.records import Call, Session
from proxy.base.settings import Settings
from proxy.export.reading import Reading, built_in_id, flat_text, reasoning_in
from proxy.export.verdict import verdict_of
from proxy.reports.analysis.call.report import chat_tools
from proxy.reports.analysis.session.added_text import AddedText, added_in, added_turns
from proxy.reports.analysis.session.cost import cost_of
from proxy.reports.analysis.timeline import Step
from proxy.reports.analysis.timeline.contents import Turn
from proxy.store.rope import RopeRecord
from shims.fields import present
from shims.jsonio import parse_object
from shims.model import Json, Message, Tool, ToolCall
from shims.wire.built_in import BuiltInCall

SCHEMA_VERSION = "ATIF-v1.7"
_TOKEN_COLUMNS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cached_tokens",
}


@dataclass(slots=True)
class _Trajectory:
    name: str
    model: str | None = None
    tools: dict[str, Tool] = field(default_factory=dict)
    system: list[str] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    def add(self, source: str, message: str, **more: object) -> Json:
        self.steps.append({"step_id": len(self.steps) + 1, "source": source, "message": message, **present(**more)})
        return self.steps[-1]

    def to_json(self, session: Session, cost: float | None) -> Json:
        agent = {"name": session.agent or "unknown", "version": session.agent_version or "unknown"}
        agent |= present(model_name=self.model, tool_definitions=chat_tools(self.tools.values()))
        totals = {f"total_{name}": value for name, value in _tokens(self.calls).items()}
        return {
            "schema_version": SCHEMA_VERSION,
            "session_id": session.name,
            "trajectory_id": self.name,
            "agent": agent,
            "steps": self.steps,
            "final_metrics": {**totals, **present(total_cost_usd=cost), "total_steps": len(self.steps)},
        }


def trajectory(session: Session, records: Iterable[RopeRecord], settings: Settings) -> Json | None:
    """None if no main turn was answered."""
    reading = Reading(records)
    main_steps = [step for step in reading.steps if step.thread and step.call.purpose == "main"]
    main = _trajectory_of(session.id, main_steps, settings)
    if not main.calls:
        return None
    embedded = []
    for thread in reading.threads:
        first = thread.steps[0].call
        if first.purpose == "subagent" and (subagent := _trajectory_of(first.id, thread.steps, settings)).calls:
            _link(subagent, main)
            embedded.append(subagent.to_json(session, _cost(subagent.calls, settings)))
    extra: Json = {"verdict": verdict_of(session, (step.detail for step in reading.steps)), "tags": session.tags}
    if side_calls := [step.call for step in reading.steps if not step.thread and step.answered and step.detail.reply]:
        extra["side_calls"] = {"count": len(side_calls), **_tokens(side_calls)}
    cost = _cost([step.call for step in reading.steps], settings)
    return main.to_json(session, cost) | present(subagent_trajectories=embedded, extra=extra)


def _trajectory_of(name: str, steps: list[Step], settings: Settings) -> _Trajectory:
    target = _Trajectory(name)
    for step, following in zip_longest(steps, steps[1:]):
        _add_inputs(target, step)
        if step.answered or (following and _keeps_reply(following, step)):
            _add_reply(target, step, settings)
    return target


def _keeps_reply(following: Step, broken_off: Step) -> bool:
    """An agent may keep what it got of a reply, and run the calls in it."""
    if not broken_off.reply.parts or following.shared != broken_off.length:
        return False
    return any(turn.message.role == "assistant" for turn in following.turns[following.shared :])


def _add_inputs(target: _Trajectory, step: Step) -> None:
    target.tools |= {tool.name: tool for tool in step.preamble.tools}
    if step.preamble.system and step.preamble.system != target.system:
        target.system = step.preamble.system
        target.add("system", "\n\n".join(target.system))
    copied: Json = {}  # the latest reply that no recorded call wrote, as in the history of a resumed conversation
    for turn, pieces in added_turns(step):
        message = turn.message
        if message.role == "assistant":
            calls = [_tool_call(call.id, call) for call in message.calls]
            copied = target.add("agent", message.text, tool_calls=calls, is_copied_context=True)
            continue
        _observe_copied(copied, message)
        if said := _said(turn, pieces):
            target.add(message.role, said)


def _said(turn: Turn, new: list[AddedText]) -> str:
    """A message as it was sent. Of one that was edited, only the pieces that are new."""
    new_texts = [added.text for added in new if added.by != "result"]
    all_texts = [added.text for added in added_in(turn) if added.by != "result"]
    return flat_text(turn.message.parts) if new_texts == all_texts else "\n\n".join(new_texts)


def _add_reply(target: _Trajectory, step: Step, settings: Settings) -> None:
    call = step.call
    target.model = target.model or call.model
    target.calls.append(call)
    entry = target.add(
        "agent",
        step.reply.text,
        timestamp=datetime.fromtimestamp(call.started_at / 1000, UTC).isoformat(),
        model_name=call.model,
        reasoning_content=reasoning_in(step.reply),
        metrics=_tokens([call]) | present(cost_usd=_cost([call], settings)),
    )
    for number, built_in in enumerate(step.built_in_calls):
        _add_use(entry, built_in_id(step, number), built_in, built_in.result)
    for number, use in enumerate(step.uses):
        result = flat_text(use.result.content) if use.result else None
        _add_use(entry, use.call.id or f"call_{number}", use.call, result)


def _add_use(entry: Json, call_id: str, call: ToolCall | BuiltInCall, result: str | None) -> None:
    entry.setdefault("tool_calls", []).append(_tool_call(call_id, call))
    if result is not None:
        _observe(entry, call_id, result)


def _tool_call(call_id: str, call: ToolCall | BuiltInCall) -> Json:
    return {"tool_call_id": call_id, "function_name": call.name, "arguments": parse_object(call.arguments) or {}}


def _observe_copied(entry: Json, message: Message) -> None:
    asked = {call["tool_call_id"] for call in entry.get("tool_calls", [])}
    for result in message.results:
        if result.call_id in asked:
            _observe(entry, result.call_id, flat_text(result.content))


def _observe(entry: Json, call_id: str, content: str) -> None:
    entry.setdefault("observation", {"results": []})["results"].append({"source_call_id": call_id, "content": content})


def _link(subagent: _Trajectory, main: _Trajectory) -> None:
    """Point to a subagent from the result of the call whose arguments hold its task."""
    task = "\n".join(step["message"] for step in subagent.steps if step["source"] == "user")
    for step in main.steps:
        arguments = {call["tool_call_id"]: call["arguments"].values() for call in step.get("tool_calls", [])}
        for result in step.get("observation", {}).get("results", []):
            texts = [value for value in arguments.get(result.get("source_call_id"), ()) if isinstance(value, str)]
            longest = max(texts, key=len, default="")
            if longest and longest in task and "subagent_trajectory_ref" not in result:
                result["subagent_trajectory_ref"] = [{"trajectory_id": subagent.name}]
                return


def _cost(calls: list[Call], settings: Settings) -> float | None:
    return cost_of(calls, settings).without_estimate


def _tokens(calls: list[Call]) -> Json:
    totals: Json = {}
    for name, column in _TOKEN_COLUMNS.items():
        if counts := [count for call in calls if (count := getattr(call, column)) is not None]:
            totals[name] = sum(counts)
    return totals
