"""OpenAI Responses.

So that one script serves every dialect, tools look to it as they do after translation: a namespaced tool is
`<namespace>__<name>` (no prefix in `functions`), and a custom tool takes one string, `input`.
"""

import itertools

from .. import rules
from ..ledger import arguments_object, arguments_text
from ..rules import matches, only, require
from ..seen import Call
from ..wire import fragments, named_event
from . import openai

CALL_PREFIX = "call_"
FIELDS = """background client_metadata context_management conversation include input instructions max_output_tokens
    max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier store stream stream_options
    temperature text tool_choice tools top_logprobs top_p truncation user"""
ITEMS = {
    "message": ("msg", "role content phase"),
    "reasoning": ("rs", "summary content encrypted_content"),
    "function_call": ("fc", "call_id name namespace arguments"),
    "custom_tool_call": ("ctc", "call_id name namespace input"),
    "function_call_output": ("", "call_id output name namespace"),
    "custom_tool_call_output": ("", "call_id output name namespace"),
}
CUSTOM_SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
error, models = openai.error, openai.models


def route(seen):
    openai.route(seen, "/v1/responses")
    if seen.path.endswith("/v1/responses/input_tokens"):
        seen.kind = "count"


def count(tokens):
    return {"object": "response.input_tokens", "input_tokens": tokens}


def read(seen, ledger):
    body = seen.body
    seen.model, seen.stream, seen.sampling = body.get("model"), bool(body.get("stream")), rules.sampling(body)
    seen.max_tokens = body.get("max_output_tokens")
    require(seen.model, "Missing required parameter: 'model'.")
    require(seen.max_tokens is None or seen.max_tokens >= 16, "Invalid 'max_output_tokens': expected a value >= 16")
    if body.get("instructions"):
        seen.system_parts.append(body["instructions"])
    read_tools(seen, body)
    read_items(seen, conversation(body, ledger), ledger)
    if (output := (body.get("text") or {}).get("format") or {}).get("type") == "json_schema":
        seen.schema = rules.openai_schema(output, "schema", "text.format")


def conversation(body, ledger):
    previous = body.get("previous_response_id")
    require(not previous or previous in ledger.stored, f"Previous response with id '{previous}' not found.")
    return ledger.stored.get(previous, []) + input_items(body)


def remember(turn, ledger):
    if turn.seen.body.get("store") is not False:
        ledger.stored[f"resp_{turn.id}"] = conversation(turn.seen.body, ledger) + output(turn)


def input_items(body):
    return [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]


def flat_name(namespace, name):
    return name if namespace in (None, "functions") else f"{namespace}__{name}"


def offered(body):
    """Each tool with its namespace, wherever in the request it stands."""
    added = [tool for item in input_items(body) for tool in item.get("tools", [])]
    for tool in (body.get("tools") or []) + added:
        if tool["type"] == "namespace":
            yield from ((tool["name"], inner) for inner in tool["tools"])
        else:
            yield None, tool


def read_tools(seen, body):
    for namespace, tool in offered(body):
        if tool["type"] == "function":
            only(tool, "type name description parameters strict defer_loading output_schema", "tools")
            schema = rules.openai_schema(tool, "parameters", "tools")
            if tool.get("defer_loading"):  # declared again once it is loaded
                seen.tools[flat_name(namespace, tool["name"])] = schema
                continue
            rules.add_tool(seen, flat_name(namespace, tool["name"]), schema)
        elif tool["type"] == "custom":
            matches(rules.OPENAI_NAME, tool["name"], "tools.name")
            rules.add_tool(seen, flat_name(namespace, tool["name"]), CUSTOM_SCHEMA)
        else:
            seen.hosted_tools.append(tool["type"])
    choice = body.get("tool_choice", "auto")
    if isinstance(choice, str):
        require(choice in ("auto", "none", "required"), f"Invalid tool_choice {choice!r}")
    elif choice["type"] in ("function", "custom"):
        require(choice["name"] in seen.tools, "tool_choice names a tool that is not in 'tools'")


def read_items(seen, items, ledger):
    require(items, "Missing required parameter: 'input'.")
    waiting, ids = {}, set()
    for index, item in enumerate(items):
        kind, where = item.get("type", "message"), f"input[{index}]"
        if kind not in ITEMS:
            matches(
                r"additional_tools|agent_message|compaction|item_reference|\w+_(call|output)", kind, f"{where}.type"
            )
            continue
        id_prefix, fields = ITEMS[kind]
        only(item, f"type id status internal_chat_message_metadata_passthrough {fields}", where)
        if item.get("id") is not None:
            matches(rf"(?={id_prefix})[a-zA-Z0-9_-]{{1,64}}", item["id"], f"{where}.id")
            require(item["id"] not in ids, f"Duplicate item found with id {item['id']}.")
            ids.add(item["id"])
        if kind == "message":
            role = item["role"]
            require(role in ("user", "assistant", "system", "developer"), f"{where}: invalid role {role!r}")
            require(role != "user" or not waiting, f"No tool output found for function call {list(waiting)}.")
            texts = read_content(seen, item["content"], role, where)
            {"user": seen.user_texts, "assistant": seen.assistant_texts}.get(role, seen.system_parts).extend(texts)
        elif kind == "reasoning":
            read_reasoning(seen, item, ledger, where)
        elif kind.endswith("_call"):
            waiting[item["call_id"]] = kind, read_call(seen, item, ledger, ids, where)
        else:
            called, call = waiting.pop(item["call_id"], (None, None))
            require(kind == f"{called}_output", f"No tool call found for {kind} with call_id {item['call_id']}.")
            call.result = "\n".join(read_content(seen, item["output"], "tool", where))
    require(not waiting, f"No tool output found for function call {list(waiting)}.")


def read_call(seen, item, ledger, ids, where):
    matches(r".{1,64}", item["call_id"], f"{where}.call_id")
    matches(rules.OPENAI_NAME, item["name"], f"{where}.name")
    if (turn := ledger.by_call.get(item["call_id"])) and turn.signature and wants_encrypted(turn):
        require(f"rs_{turn.id}" in ids, f"{where} was provided without its required 'reasoning' item 'rs_{turn.id}'.")
    args = rules.parse_arguments(item["arguments"]) if item["type"] == "function_call" else {"input": item["input"]}
    return rules.add_call(seen, Call(item["call_id"], flat_name(item.get("namespace"), item["name"]), args))


def read_reasoning(seen, item, ledger, where):
    seen.reasoning += [part["text"] for part in item["summary"]]
    require(not item.get("content"), f"{where}.content: array too long")
    if blob := item.get("encrypted_content"):
        turn = ledger.by_signature.get(blob)
        require(turn, f"{where}: The encrypted content could not be verified.")
        require(item.get("id") == f"rs_{turn.id}", f"{where}: Encrypted content item_id did not match the item id.")
        seen.signatures.append(blob)
    else:
        stored = f"resp_{item['id'].removeprefix('rs_')}" in ledger.stored
        require(stored, f"Item with id '{item['id']}' not found. Items are not persisted when `store` is false.", 404)


def read_content(seen, content, role, where):
    if isinstance(content, str):
        return [content]
    allowed = ("output_text", "refusal") if role == "assistant" else ("input_text", "input_image", "input_file")
    for part in content:
        require(part["type"] in allowed, f"{where}: Invalid value {part['type']!r}. Supported values are {allowed}.")
        if url := part.get("image_url") or part.get("file_data") or part.get("file_url"):
            rules.add_media_url(seen, url)
    return [part["text"] for part in content if part["type"].endswith("_text")]


def wants_encrypted(turn):
    return "reasoning.encrypted_content" in (turn.seen.body.get("include") or [])


def output(turn):
    say, items = turn.say, []
    if say.reasoning:
        summary = [{"type": "summary_text", "text": say.reasoning}]
        blob = {"encrypted_content": turn.signature} if wants_encrypted(turn) else {}
        items.append({"type": "reasoning", "id": f"rs_{turn.id}", "summary": summary, **blob})
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}]
        head = {"type": "message", "id": f"msg_{turn.id}", "status": "completed"}
        items.append(head | {"role": "assistant", "content": content})
    tools = {flat_name(space, tool.get("name")): (space, tool) for space, tool in offered(turn.seen.body)}
    for number, call in enumerate(turn.calls):
        namespace, tool = tools.get(call.name, (None, {"type": "function", "name": call.name}))
        if tool["type"] == "custom":
            item = {"type": "custom_tool_call", "id": f"ctc_{turn.id}{number}", **arguments_object(call)}
        else:
            item = {"type": "function_call", "id": f"fc_{turn.id}{number}", "arguments": arguments_text(call)}
        item |= {"call_id": call.id, "name": tool["name"], "status": "completed"}
        items.append(item | ({"namespace": namespace} if namespace else {}))
    return items


def response(turn, status, items):
    head = {"id": f"resp_{turn.id}", "object": "response", "created_at": 1, "model": turn.seen.model}
    return head | {"status": status, "output": items, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


def whole(turn):
    body = response(turn, "incomplete" if turn.say.stop else "completed", output(turn))
    if stop := turn.say.stop:
        words = {"length": "max_output_tokens", "refusal": "content_filter"}
        body["incomplete_details"] = {"reason": words.get(stop, stop)}
    if used := turn.say.usage:
        body["usage"] = {
            "input_tokens": used.input,
            "input_tokens_details": {"cached_tokens": used.cached, "cache_write_tokens": used.cache_write},
            "output_tokens": used.output,
            "output_tokens_details": {"reasoning_tokens": used.reasoning},
            "total_tokens": used.input + used.output,
        }
    return body


def events(turn):
    numbers, final = itertools.count(), whole(turn)

    def event(kind, **fields):
        return named_event(f"response.{kind}", sequence_number=next(numbers), **fields)

    yield event("created", response=response(turn, "in_progress", []))
    for index, item in enumerate(final["output"]):
        empty = {"summary": [], "content": [], "arguments": "", "input": "", "status": "in_progress"}
        opened = {key: empty.get(key, value) for key, value in item.items() if key != "encrypted_content"}
        yield event("output_item.added", output_index=index, item=opened)
        for kind, fields in item_events(item):
            yield event(kind, item_id=item["id"], output_index=index, **fields)
        yield event("output_item.done", output_index=index, item=item)
    yield event(final["status"], response=final)


def item_events(item):
    def streamed(kind, key, text, **place):
        place |= {"output_text": {"logprobs": []}, "function_call_arguments": {"name": item.get("name")}}.get(kind, {})
        yield from ((f"{kind}.delta", {"delta": piece, **place}) for piece in fragments(text))
        yield f"{kind}.done", {key: text, **place}

    def in_part(kind, text_kind, part, **place):
        yield f"{kind}.added", {"part": part | {"text": ""}, **place}
        yield from streamed(text_kind, "text", part["text"], **place)
        yield f"{kind}.done", {"part": part, **place}

    match item["type"]:
        case "reasoning":
            return in_part("reasoning_summary_part", "reasoning_summary_text", item["summary"][0], summary_index=0)
        case "message":
            return in_part("content_part", "output_text", item["content"][0], content_index=0)
        case "function_call":
            return streamed("function_call_arguments", "arguments", item["arguments"])
        case _:
            return streamed("custom_tool_call_input", "input", item["input"])
