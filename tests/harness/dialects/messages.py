"""Anthropic Messages."""

from urllib.parse import urlsplit

from .. import rules
from ..ledger import arguments_object, arguments_text
from ..rules import matches, only, require
from ..seen import Call
from ..wire import fragments, named_event

CALL_PREFIX = "toolu_"
COUNT_FIELDS = "messages model system tools tool_choice thinking output_config context_management cache_control"
FIELDS = f"""{COUNT_FIELDS} max_tokens stream temperature top_p top_k stop_sequences metadata service_tier speed
    container mcp_servers inference_geo"""
TOOL_FIELDS = "type name description input_schema cache_control defer_loading strict eager_input_streaming"
BLOCKS = {
    "text": "text citations",
    "image": "source",
    "document": "source title context citations",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input caller",
    "tool_result": "tool_use_id content is_error",
    "tool_reference": "tool_name",
    "tool_addition": "tool",
}
PLACES = {
    "user": ("text", "image", "document", "tool_result"),
    "assistant": ("text", "thinking", "redacted_thinking", "tool_use"),
    "system": ("text", "tool_addition"),
    "tool_result": ("text", "image", "document", "tool_reference"),
}
NAME = r"[a-zA-Z0-9_-]{1,128}"
ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def route(seen):
    routes = {
        ("POST", "/v1/messages"): "generate",
        ("POST", "/v1/messages/count_tokens"): "count",
        ("GET", "/v1/models"): "models",
    }
    path = urlsplit(seen.path).path
    seen.kind = routes.get((seen.method, path[path.find("/v1/") :]), "other")
    # Claude Code uses x-api-key; the Python SDK sends the same key as a bearer.
    seen.key = seen.headers.get("x-api-key") or seen.headers.get("authorization", "").removeprefix("Bearer ") or None


def read(seen, ledger):
    body = seen.body
    seen.model, seen.stream, seen.sampling = body.get("model"), bool(body.get("stream")), rules.sampling(body)
    seen.max_tokens = body.get("max_tokens")
    require(seen.model, "model: Field required")
    require("anthropic-version" in seen.headers, "anthropic-version: header is required")
    if seen.kind == "count":
        only(body, COUNT_FIELDS, "count_tokens")
    else:
        require(isinstance(seen.max_tokens, int), "max_tokens: Field required")
    seen.system_parts += read_blocks(seen, blocks_of(body.get("system") or []), "system", "system")
    read_tools(seen, body)
    read_messages(seen, body, ledger)
    read_options(seen, body)


def read_options(seen, body):
    blocks = [block for message in body["messages"] for block in blocks_of(message["content"])]
    results = [block for block in blocks if block["type"] == "tool_result"]
    nested = [inner for block in results for inner in blocks_of(block.get("content") or [])]
    holders = [body, *blocks_of(body.get("system") or []), *body.get("tools", []), *blocks, *nested]
    marks = sum(bool(holder.get("cache_control")) for holder in holders)
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    only(body.get("metadata") or {}, "user_id", "metadata")
    if (thinking := body.get("thinking") or {}).get("type") == "enabled":
        budget = thinking["budget_tokens"]
        require(budget >= 1024, "thinking.budget_tokens: Input should be greater than or equal to 1024")
        require(seen.kind == "count" or budget < seen.max_tokens, "`max_tokens` must be greater than the budget")
        forced = (body.get("tool_choice") or {}).get("type") in ("any", "tool")
        require(not forced, "Thinking may not be enabled when tool_choice forces tool use.")
    if output := (body.get("output_config") or {}).get("format"):
        seen.schema = output["schema"]
        rules.object_schema(seen.schema, "output_config.format.schema", closed=True)


def read_tools(seen, body):
    for tool in body.get("tools", []):
        if tool.get("type", "custom") != "custom":
            matches(r"\w+_\d{8}", tool["type"], "tools.type")
            seen.hosted_tools.append(tool["type"])
            continue
        only(tool, TOOL_FIELDS, "tools")
        matches(NAME, tool["name"], "tools.name")
        rules.object_schema(tool.get("input_schema"), f"tools.{tool['name']}.input_schema")
        combined = {"oneOf", "allOf", "anyOf"} & set(tool["input_schema"])
        require(not combined, "input_schema does not support oneOf, allOf, or anyOf at the top level")
        rules.add_tool(seen, tool["name"], tool["input_schema"])
    if choice := body.get("tool_choice"):
        require(body.get("tools"), "tool_choice may only be specified while providing tools")
        require(choice["type"] in ("auto", "any", "tool", "none"), "tool_choice.type: invalid")
        names = [tool["name"] for tool in body["tools"]]
        require(choice["type"] != "tool" or choice["name"] in names, "tool_choice: tool not found in provided tools")


def read_messages(seen, body, ledger):
    messages, waiting = body["messages"], {}
    require(messages and messages[0]["role"] == "user", 'messages: the first message must use the "user" role')
    last_reply = max((index for index, message in enumerate(messages) if message["role"] == "assistant"), default=None)
    for index, message in enumerate(messages):
        role, blocks, where = message["role"], blocks_of(message["content"]), f"messages.{index}"
        require(role in ("user", "assistant", "system"), f"{where}: Unexpected role {role!r}")
        only(message, "role content output_config" if role == "system" else "role content", where)
        require(blocks or "output_config" in message, f"{where}: all messages must have non-empty content")
        texts = read_blocks(seen, blocks, role, where)
        {"user": seen.user_texts, "assistant": seen.assistant_texts}.get(role, seen.system_parts).extend(texts)
        for block in blocks:
            if block["type"] != "tool_result":
                require_answered(waiting, where)
                continue
            require(block["tool_use_id"] in waiting, f"{where}: unexpected `tool_use_id` {block['tool_use_id']}")
            texts = read_blocks(seen, blocks_of(block.get("content") or []), "tool_result", where)
            waiting.pop(block["tool_use_id"]).result = "\n".join(texts)
        require_answered(waiting, where)
        for block in blocks:
            if block["type"] in ("thinking", "redacted_thinking"):
                read_thinking(seen, block, index, ledger)
            elif block["type"] == "tool_use":
                matches(r"[a-zA-Z0-9_-]+", block["id"], f"{where}.tool_use.id")
                matches(NAME, block["name"], f"{where}.tool_use.name")
                require(isinstance(block["input"], dict), f"{where}.tool_use.input: Input should be a dictionary")
                waiting[block["id"]] = rules.add_call(seen, Call(block["id"], block["name"], block["input"]))
                if index == last_reply and (turn := ledger.by_call.get(block["id"])) and turn.signature:
                    require(blocks[0].get("signature") == turn.signature, f"{where}: must start with its thinking")
    require_answered(waiting, "messages")


def require_answered(waiting, where):
    require(not waiting, f"{where}: `tool_use` ids without `tool_result` blocks immediately after: {list(waiting)}")


def read_thinking(seen, block, index, ledger):
    where = f"messages.{index}"
    turn = ledger.by_signature.get(block.get("signature"))
    require(turn, f"{where}: Invalid `signature` in `thinking` block")
    require(block["thinking"] == turn.say.reasoning, f"{where}: `thinking` blocks cannot be modified")
    then, now = prefix(turn.seen.body, None), prefix(seen.body, index)
    changed = [part for part in then if then[part] != now[part]]
    require(not changed, f"{where}: the `thinking` block is bound to a different prefix; changed: {changed}")
    seen.signatures.append(turn.signature)
    seen.reasoning.append(block["thinking"])


def prefix(body, end):
    """What a signature is bound to. Cache marks, the billing line and deferred tools may change."""

    def plain(items):
        return [{key: value for key, value in item.items() if key != "cache_control"} for item in blocks_of(items)]

    system = [block["text"] for block in blocks_of(body.get("system") or [])]
    return {
        "system": [text for text in system if not text.startswith("x-anthropic-billing-header")],
        "tools": [tool for tool in plain(body.get("tools", [])) if not tool.get("defer_loading")],
        "messages": [(message["role"], plain(message["content"])) for message in body["messages"][:end]],
    }


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def read_blocks(seen, blocks, place, where):
    for block in blocks:
        kind = block["type"]
        if place == "assistant" and (kind == "server_tool_use" or kind.endswith("_tool_result")):
            continue  # the vendor ran this tool itself
        require(kind in PLACES[place], f"{where}: a {kind!r} block is not allowed in {place} content")
        only(block, f"type cache_control {BLOCKS[kind]}", f"{where}.{kind}")
        if kind == "text":
            require(block["text"].strip(), f"{where}: text content blocks must be non-empty")
        elif kind == "thinking":
            require("cache_control" not in block, f"{where}.thinking.cache_control: Extra inputs are not permitted")
        elif kind in ("image", "document") and (source := block["source"])["type"] == "base64":
            types = r"image/(png|jpeg|gif|webp)" if kind == "image" else "application/pdf"
            matches(types, source["media_type"], f"{where}.{kind}.media_type")
            rules.add_media(seen, source["media_type"], source["data"])
        elif kind in ("image", "document") and source["type"] == "url":
            seen.images.append((None, source["url"]))
    return [block["text"] for block in blocks if block["type"] == "text"]


def whole(turn):
    say, content = turn.say, []
    if say.reasoning:
        content.append({"type": "thinking", "thinking": say.reasoning, "signature": turn.signature})
    if say.text:
        content.append({"type": "text", "text": say.text})
    content += [tool_use(call, arguments_object(call)) for call in turn.calls]
    return message(turn, content, stop_reason(turn)) | usage(say.usage)


def events(turn):
    say, blocks = turn.say, []
    if say.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in fragments(say.reasoning)]
        deltas.append({"type": "signature_delta", "signature": turn.signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if say.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in fragments(say.text)]))
    for call in turn.calls:
        pieces = ["", *fragments(arguments_text(call))]
        blocks.append((tool_use(call, {}), [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]))

    yield named_event("message_start", message=message(turn, [], None) | usage(say.usage, started=True))
    for index, (start, deltas) in enumerate(blocks):
        yield named_event("content_block_start", index=index, content_block=start)
        yield from (named_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield named_event("content_block_stop", index=index)
    delta = {"stop_reason": stop_reason(turn), "stop_sequence": None}
    yield named_event("message_delta", delta=delta, **usage(say.usage))
    yield named_event("message_stop")


def message(turn, content, stop):
    head = {"id": f"msg_{turn.id}", "type": "message", "role": "assistant", "model": turn.seen.model}
    return head | {"content": content, "stop_reason": stop, "stop_sequence": None}


def tool_use(call, args):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": args}


def stop_reason(turn):
    words = {None: "tool_use" if turn.calls else "end_turn", "length": "max_tokens"}
    return words.get(turn.say.stop, turn.say.stop)


def usage(used, started=False):
    if not used:
        return {}
    counts = {
        "input_tokens": used.input - used.cached - used.cache_write,
        "cache_read_input_tokens": used.cached,
        "cache_creation_input_tokens": used.cache_write,
        "output_tokens": 1 if started else used.output,
    }
    if not started:
        counts["output_tokens_details"] = {"thinking_tokens": used.reasoning}
    return {"usage": counts}


def error(status, message, code=None):
    kind = code or ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def count(tokens):
    return {"input_tokens": tokens}


def models(names):
    data = [{"type": "model", "id": name, "display_name": name, "created_at": "2026-01-01T00:00:00Z"} for name in names]
    return {"data": data, "has_more": False, "first_id": names[0], "last_id": names[-1]}
