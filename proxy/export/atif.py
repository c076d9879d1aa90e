"""A session as a trajectory in ATIF, the format that evaluation tools read.

Each answered model call is an agent step, with its tools' results as the observation. Subagents are embedded
trajectories. Side calls, such as titles and routing, are no part of the story and count only in `extra`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from proxy.base.records import CLIENT_REQUEST, Call, Session
from proxy.export.requests import requests_of
from proxy.store.rope import Rope, RopeRecord
from shims.fields import present
from shims.jsonio import parse_object
from shims.model import Json, Media, Message, Reasoning, Reply, Request, Text, Tool

SCHEMA_VERSION = "ATIF-v1.7"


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

    def to_json(self, session: Session) -> Json:
        specs = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in self.tools.values()]
        agent = {"name": session.agent or "unknown", "version": session.agent_version or "unknown"}
        agent |= present(model_name=self.model, tool_definitions=[{"type": "function", "function": s} for s in specs])
        totals = {f"total_{name}": value for name, value in _tokens(self.calls).items()}
        return {
            "schema_version": SCHEMA_VERSION,
            "session_id": session.name,
            "trajectory_id": self.name,
            "agent": agent,
            "steps": self.steps,
            "final_metrics": {**totals, "total_steps": len(self.steps)},
        }


def trajectory(session: Session, records: Iterable[RopeRecord]) -> Json | None:
    """None if no main turn was answered."""
    main, subagents, side_calls = _Trajectory(session.id), [], []
    told: dict[str, tuple[_Trajectory, int, Json]] = {}  # by call: where it went, its request's length, and its step
    by_thread: dict[str | None, str] = {}
    threads: dict[str, str | None] = {}
    records = [replace(record, bodies=_request_only(record)) for record in records]
    for record, request in zip(records, requests_of(records), strict=True):
        call, reply = record.call, record.detail.reply
        threads[call.id] = call.thread
        if not (request and reply and call.outcome == "ok"):
            continue
        if call.purpose not in ("main", "subagent"):
            side_calls.append(call)
            continue
        earlier = told.get(by_thread.get(threads.get(call.parent_id or "", ""), ""))
        target = earlier[0] if earlier else main if call.purpose == "main" else _Trajectory(call.id)
        if target is not main and not target.steps:
            subagents.append(target)
        news = request.messages[earlier[1] + 1 :] if earlier and not request.continues else request.messages
        _add_inputs(target, request, news, earlier[2] if earlier else None)
        told[call.id], by_thread[call.thread] = (target, call.turns, _add_reply(target, call, reply)), call.id
    if not main.steps:
        return None
    for subagent in subagents:
        _link(subagent, main)
    extra = {"side_calls": {"count": len(side_calls), **_tokens(side_calls)}} if side_calls else None
    embedded = [subagent.to_json(session) for subagent in subagents]
    return main.to_json(session) | present(subagent_trajectories=embedded, extra=extra)


def _request_only(record: RopeRecord) -> dict[str, Rope]:
    return {slot: body for slot, body in record.bodies.items() if slot == CLIENT_REQUEST}


def _add_inputs(target: _Trajectory, request: Request, news: list[Message], last_step: Json | None) -> None:
    target.tools |= {tool.name: tool for tool in request.tools}
    if request.system and request.system != target.system:
        target.system = request.system
        target.add("system", "\n\n".join(request.system))
    for message in news:
        if message.role == "assistant":  # history that no recorded call wrote, as after a compaction or a resume
            last_step = target.add("agent", message.text, tool_calls=_tool_calls(message), is_copied_context=True)
            continue
        for result in message.results if last_step else ():
            assert last_step
            _observe(last_step, result.call_id, _flat(result.content))
        if said := _flat([part for part in message.parts if isinstance(part, Text | Media)]):
            target.add(message.role, said)


def _observe(step: Json, call_id: str, content: str) -> None:
    results = step.setdefault("observation", {"results": []})["results"]
    answered = {result.get("source_call_id") for result in results}
    waiting = [call["tool_call_id"] for call in step.get("tool_calls", []) if call["tool_call_id"] not in answered]
    # Where the upstream gave no ids the client made its own, and results come in the order of the calls.
    source = call_id if call_id in waiting else next(iter(waiting), None)
    results.append({**present(source_call_id=source), "content": content})


def _add_reply(target: _Trajectory, call: Call, reply: Reply) -> Json:
    target.model = target.model or call.model
    target.calls.append(call)
    return target.add(
        "agent",
        reply.message.text,
        timestamp=datetime.fromtimestamp(call.started_at / 1000, UTC).isoformat(),
        model_name=call.model,
        reasoning_content="".join(part.text for part in reply.parts if isinstance(part, Reasoning)),
        tool_calls=_tool_calls(reply.message),
        metrics=_tokens([call]),
    )


def _tool_calls(message: Message) -> list[Json]:
    return [
        {"tool_call_id": c.id or f"call_{n}", "function_name": c.name, "arguments": parse_object(c.arguments) or {}}
        for n, c in enumerate(message.calls)
    ]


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


def _flat(parts: list[Text | Media]) -> str:
    """ATIF keeps images in files of their own, so one file can only say that there was one."""
    return "\n\n".join(part.text if isinstance(part, Text) else f"[{part.mime}]" for part in parts)


def _tokens(calls: list[Call]) -> Json:
    columns = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens", "cached_tokens": "cached_tokens"}
    known = {
        name: [n for call in calls if (n := getattr(call, column)) is not None] for name, column in columns.items()
    }
    return {name: sum(counts) for name, counts in known.items() if counts}
