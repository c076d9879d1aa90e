"""The checks that take only small calls: the key, streaming, tools, usage and decoding."""

from collections.abc import Iterator

from proxy.base.records import Record, upstream_request
from proxy.runner.doctor.visit import Check, Visit
from shims.errors.failures import MODEL_NOT_FOUND
from shims.model import Failure, Json
from shims.request.steps.prompted import CALL_TAG

_OPEN_QUESTION = "Invent a name for a small town, and describe it in one sentence."
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
# Enough of them that the server's token count shows whether it kept them.
_TOOLS = [
    {
        "type": "function",
        "function": {"name": f"get_{what}", "description": f"The {what} of a city.", "parameters": _CITY},
    }
    for what in ("weather", "population", "altitude", "postcode", "mayor", "area", "climate", "river")
]


def open_question(visit: Visit, **fields: object) -> Record:
    return visit.ask([{"role": "user", "content": _OPEN_QUESTION}], **fields)[0]


def checks(visit: Visit, first: Record) -> Iterator[Check]:
    """`first` is an answer to the open question."""
    yield visit.check("key", "ok", "accepted" if visit.upstream.key else "none is set, and none is needed")
    streamed = open_question(visit, stream=True)
    yield _streaming(visit, streamed)
    yield _tools(visit)
    yield _usage(visit, first, streamed)
    yield _decoding(visit, first)
    yield _repeats(visit, first, open_question(visit))


def blame(visit: Visit, record: Record, failure: Failure) -> Iterator[Check]:
    if not record.detail.attempts or record.detail.attempts[-1].status is None:
        yield visit.check("reachable", "failed", failure.message, "start the server, or correct --upstream")
        return
    yield visit.check("reachable", "ok", "it answers")
    said = f"{failure.status}: {failure.message}"
    if failure.status in (401, 403) or "api key" in failure.message.lower():
        advice = "correct the key" if visit.upstream.key else "set SHIMTAP_UPSTREAM_KEY, or key_env in the config"
        yield visit.check("key", "failed", said, advice)
    elif failure.code == MODEL_NOT_FOUND:
        yield visit.check("model call", "failed", failure.message.removeprefix("shimtap: "), "correct --model")
    elif failure.status in (402, 429):
        yield visit.check("model call", "failed", said, "wait, or raise the account's quota")
    else:
        advice = f"check --model, the URL's path, and --upstream-dialect (now {visit.upstream.dialect.name})"
        yield visit.check("model call", "failed", said, advice)


def _streaming(visit: Visit, record: Record) -> Check:
    if failure := record.detail.failure:
        return visit.check("streaming", "failed", failure.message, "agents stream; use a server that can")
    if "event-stream" not in record.detail.attempts[-1].response_headers.get("content-type", ""):
        advice = "agents will work, but show nothing until a reply is complete"
        return visit.check("streaming", "warning", "the reply came whole, not as an event stream", advice)
    return visit.check("streaming", "ok", f"first byte after {record.call.ttfb_ms:.0f} ms")


def _tools(visit: Visit) -> Check:
    name = "tool round trip"
    history: list[Json] = [{"role": "user", "content": "Use the tool to get the weather in Oslo."}]
    asked, answer = visit.ask(history, tools=_TOOLS)
    calls = asked.detail.reply.message.calls if asked.detail.reply else []
    if asked.detail.failure or not calls:
        detail = asked.detail.failure.message if asked.detail.failure else "the model did not call the tool"
        usual = "try --tool-calls prompted; llama-server needs --jinja, and vLLM --enable-auto-tool-choice"
        return visit.check(name, "failed", detail, next((each.text for each in asked.detail.warnings), usual))
    history.append(answer["choices"][0]["message"])
    history += [{"role": "tool", "tool_call_id": call.id, "content": "Snow, -3 C"} for call in calls]
    if failure := visit.ask(history, tools=_TOOLS)[0].detail.failure:
        advice = f"set --profile to this provider's (now {visit.upstream.profile.name})"
        return visit.check(name, "failed", f"the result was refused: {failure.message}", advice)
    done = f"called {calls[0].name} and took its result"
    if CALL_TAG.encode() in asked.bodies[upstream_request(len(asked.detail.attempts) - 1)]:
        advice = "nothing is needed; with native tool calling (llama-server --jinja) a model makes fewer mistakes"
        return visit.check(name, "warning", f"{done}, with the tools given as text", advice)
    if asked.call.repairs:
        advice = "nothing is needed; the server's tool parser for this model would spare the repair"
        return visit.check(name, "warning", f"{done}, after a repair", advice)
    return visit.check(name, "ok", done)


def _usage(visit: Visit, whole: Record, streamed: Record) -> Check:
    lacking = [name for name, record in (("whole", whole), ("streamed", streamed)) if record.call.input_tokens is None]
    if lacking:
        advice = "totals will lack these calls, and agents cannot tell when to compact"
        return visit.check("usage", "warning", f"no token counts in {' or '.join(lacking)} replies", advice)
    return visit.check("usage", "ok", f"{whole.call.input_tokens} in, {whole.call.output_tokens} out")


def _decoding(visit: Visit, record: Record) -> Check:
    forced, sent = visit.service.settings.forced_sampling, record.detail.sent
    if not forced:
        return visit.check("forced decoding", "ok", "off")
    taken = "takes " + (", ".join(f"{name}={value}" for name, value in sent.items()) or "none")
    refused = [name for name in forced if name in visit.upstream.dialect.knobs and name not in sent]
    if refused:
        advice = "nothing is needed; shimtap learns this at the first call, and remembers it"
        return visit.check("forced decoding", "warning", f"{taken}; refuses {', '.join(refused)}", advice)
    return visit.check("forced decoding", "ok", taken)


def _repeats(visit: Visit, first: Record, second: Record) -> Check:
    texts = {record.detail.reply.message.text if record.detail.reply else None for record in (first, second)}
    if len(texts) == 1 and all(texts):
        return visit.check("repeats itself", "ok", "one question got the same answer twice")
    detail = "one question got two different answers" if all(texts) else "an answer was missing or empty"
    return visit.check("repeats itself", "warning", detail, "only --replay repeats a session exactly")
