"""OpenAI Chat Completions, with the reasoning field that compatible servers add."""

from .. import rules
from ..ledger import arguments_text
from ..rules import matches, only, require
from ..seen import Call
from ..wire import data_event, fragments
from . import openai

CALL_PREFIX = "call_"
FIELDS = """messages model audio frequency_penalty logit_bias logprobs max_completion_tokens max_tokens metadata
    modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key prompt_cache_options
    prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop store stream
    stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options"""
MESSAGE_FIELDS = {
    "system": "role content name",
    "developer": "role content name",
    "user": "role content name",
    "assistant": "role content name tool_calls refusal audio reasoning_content reasoning",
    "tool": "role content name tool_call_id",
}
error, models = openai.error, openai.models


def route(seen):
    openai.route(seen, "/v1/chat/completions")


def read(seen, ledger):
    body = seen.body
    seen.model, seen.stream, seen.sampling = body.get("model"), bool(body.get("stream")), rules.sampling(body)
    seen.max_tokens = body.get("max_completion_tokens", body.get("max_tokens"))
    require(seen.model, "you must provide a model parameter")
    require(seen.stream or not body.get("stream_options"), "'stream_options' is only allowed when 'stream' is enabled")
    read_tools(seen, body)
    read_messages(seen, body["messages"])
    if (body.get("response_format") or {}).get("type") == "json_schema":
        seen.schema = rules.openai_schema(body["response_format"]["json_schema"], "schema", "response_format")


def read_tools(seen, body):
    require(body.get("tools") != [], "Invalid 'tools': empty array")
    for tool in body.get("tools") or []:
        only(tool, "type function", "tools")
        require(tool["type"] == "function", f"Invalid tool type {tool['type']!r}")
        only(tool["function"], "name description parameters strict", "tools.function")
        function = {"parameters": {"type": "object"}, **tool["function"]}  # a tool may take nothing
        schema = rules.openai_schema(function, "parameters", "tools.function")
        rules.add_tool(seen, tool["function"]["name"], schema)
    for name in ("tool_choice", "parallel_tool_calls"):
        require(seen.tools or name not in body, f"'{name}' is only allowed when 'tools' are specified")
    choice = body.get("tool_choice", "auto")
    if isinstance(choice, str):
        require(choice in ("auto", "none", "required"), f"Invalid tool_choice {choice!r}")
    elif choice["type"] != "allowed_tools":
        require(choice["function"]["name"] in seen.tools, "tool_choice names a function that is not in 'tools'")


def read_messages(seen, messages):
    require(messages, "Invalid 'messages': empty array")
    waiting = {}
    for index, message in enumerate(messages):
        role, where = message["role"], f"messages[{index}]"
        require(role in MESSAGE_FIELDS, f"{where}: invalid role {role!r}")
        only(message, MESSAGE_FIELDS[role], where)
        require(message.get("content") is not None or message.get("tool_calls"), f"{where}.content: got null")
        texts = read_content(seen, message.get("content"), role, where)
        if role == "tool":
            require(message["tool_call_id"] in waiting, f"{where}: a 'tool' message must answer preceding 'tool_calls'")
            waiting.pop(message["tool_call_id"]).result = "\n".join(texts)
            continue
        require_answered(waiting)
        {"user": seen.user_texts, "assistant": seen.assistant_texts}.get(role, seen.system_parts).extend(texts)
        if reasoning := message.get("reasoning_content") or message.get("reasoning"):
            seen.reasoning.append(reasoning)
        require(message.get("tool_calls") != [], f"{where}.tool_calls: empty array")
        for call in message.get("tool_calls") or []:
            require(call["type"] == "function", f"{where}.tool_calls: invalid type")
            matches(r".{1,40}", call["id"], f"{where}.tool_calls.id")
            matches(rules.OPENAI_NAME, call["function"]["name"], f"{where}.tool_calls.function.name")
            args = rules.parse_arguments(call["function"]["arguments"])
            waiting[call["id"]] = rules.add_call(seen, Call(call["id"], call["function"]["name"], args))
    require_answered(waiting)


def require_answered(waiting):
    require(not waiting, f"'tool_calls' must be followed by tool messages responding to each id: {list(waiting)}")


def read_content(seen, content, role, where):
    if not isinstance(content, list):
        require(content is None or isinstance(content, str), f"{where}.content: expected a string or an array")
        return [content] if content else []
    require(content, f"{where}.content: empty array")
    for part in content:
        kind = part["type"]
        allowed = ("text", "image_url", "file", "input_audio") if role == "user" else ("text", "refusal")
        require(kind in allowed, f"{where}: {kind!r} content is not allowed for role {role!r}")
        gateway_fields = "cache_control" if seen.model.startswith("anthropic/") else ""
        only(part, f"type {kind} {gateway_fields}", f"{where}.content")
        if kind == "image_url":
            rules.add_media_url(seen, part[kind]["url"])
        elif kind == "file" and "file_data" in part[kind]:
            rules.add_media_url(seen, part[kind]["file_data"])
    return [part["text"] for part in content if part["type"] == "text"]


def whole(turn):
    message = {"role": "assistant", "content": turn.say.text or None}
    if turn.say.reasoning:
        message["reasoning_content"] = turn.say.reasoning
    if turn.calls:
        message["tool_calls"] = [tool_call(call, arguments_text(call)) for call in turn.calls]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason(turn)}
    return envelope(turn, "chat.completion", [choice]) | usage(turn.say.usage)


def events(turn):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return data_event(envelope(turn, "chat.completion.chunk", [choice]))

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({"reasoning_content": piece}) for piece in fragments(turn.say.reasoning))
    yield from (chunk({"content": piece}) for piece in fragments(turn.say.text))
    for index, call in enumerate(turn.calls):
        yield chunk({"tool_calls": [{"index": index, **tool_call(call, "")}]})
        for piece in fragments(arguments_text(call)):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, finish_reason(turn))
    if turn.say.usage and (turn.seen.body.get("stream_options") or {}).get("include_usage"):
        yield data_event(envelope(turn, "chat.completion.chunk", []) | usage(turn.say.usage))
    yield b"data: [DONE]\n\n"


def envelope(turn, kind, choices):
    return {"id": f"chatcmpl-{turn.id}", "object": kind, "created": 1, "model": turn.seen.model, "choices": choices}


def tool_call(call, arguments):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def finish_reason(turn):
    words = {None: "tool_calls" if turn.calls else "stop", "refusal": "content_filter"}
    return words.get(turn.say.stop, turn.say.stop)


def usage(used):
    if not used:
        return {}
    counts = {
        "prompt_tokens": used.input,
        "completion_tokens": used.output,
        "total_tokens": used.input + used.output,
        "prompt_tokens_details": {"cached_tokens": used.cached, "cache_write_tokens": used.cache_write},
        "completion_tokens_details": {"reasoning_tokens": used.reasoning},
    }
    return {"usage": counts}
