"""Google's generateContent. Camel case only, except where the Python SDK departs from it."""

import json
import re
from urllib.parse import parse_qs, unquote, urlsplit

from .. import rules
from ..ledger import arguments_object
from ..rules import matches, only, require
from ..seen import Call
from ..wire import data_event, dump, fragments

CALL_PREFIX = "g"
FIELDS = """contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels model
    serviceTier generateContentRequest"""
CONFIG = """temperature topP topK seed candidateCount maxOutputTokens stopSequences presencePenalty frequencyPenalty
    responseMimeType responseSchema responseJsonSchema responseModalities responseLogprobs logprobs thinkingConfig
    mediaResolution speechConfig imageConfig"""
DATA = "text inlineData fileData functionCall functionResponse executableCode codeExecutionResult"
OPENAPI = """type format title description nullable enum items minItems maxItems properties required minProperties
    maxProperties minLength maxLength pattern example anyOf propertyOrdering default minimum maximum"""
NAME = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"
SKIP_SIGNATURE = "skip_thought_signature_validator"
STATUS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def route(seen):
    url = urlsplit(seen.path)
    seen.key = seen.headers.get("x-goog-api-key") or parse_qs(url.query).get("key", [None])[0]
    models = r"/v1(?:beta1?|alpha)?/(?:.*publishers/google/)?models"
    found = re.search(models + r"/(.+):(generateContent|streamGenerateContent|countTokens)$", unquote(url.path))
    if found and seen.method == "POST":
        seen.model, seen.stream = found[1], found[2] == "streamGenerateContent"
        seen.kind = "count" if found[2] == "countTokens" else "generate"
    elif seen.method == "GET" and re.search(models + "$", url.path):
        seen.kind = "models"


def read(seen, ledger):
    body = seen.body
    if seen.kind == "count":
        only(body, "contents generateContentRequest", "countTokens")
        body = body.get("generateContentRequest", body)
    read_config(seen, body.get("generationConfig") or {})
    read_tools(seen, body)
    seen.system_parts += [part["text"] for part in (body.get("systemInstruction") or {}).get("parts", [])]
    require(body.get("contents"), "contents is not specified")
    read_contents(seen, body["contents"], ledger)


def read_config(seen, config):
    only(config, CONFIG, "generationConfig")
    names = {"temperature": "temperature", "topP": "top_p", "topK": "top_k", "seed": "seed"}
    seen.sampling = {name: config[key] for key, name in names.items() if key in config}
    seen.max_tokens = config.get("maxOutputTokens")
    seen.schema = read_schema(config, "responseSchema", "responseJsonSchema")
    require(not seen.schema or config.get("responseMimeType"), "A response schema needs responseMimeType")
    thinking = config.get("thinkingConfig") or {}
    only(thinking, "includeThoughts include_thoughts thinkingBudget thinkingLevel", "thinkingConfig")
    require(not {"thinkingBudget", "thinkingLevel"} <= set(thinking), "Set only one of thinking budget and level")


def read_schema(holder, openapi, json_schema):
    require(not (openapi in holder and json_schema in holder), f"{openapi} and {json_schema} exclude each other")
    for node in rules.subschemas(holder.get(openapi)):
        only(node, OPENAPI, openapi)
        require(isinstance(node.get("type", ""), str), f"{openapi}.type: Proto field is not repeating")
    return holder.get(openapi, holder.get(json_schema))


def read_tools(seen, body):
    for tool in body.get("tools") or []:
        seen.hosted_tools += [kind for kind in tool if kind != "functionDeclarations"]
        for declared in tool.get("functionDeclarations", []):
            function = {key.replace("_json_schema", "JsonSchema"): value for key, value in declared.items()}
            only(function, "name description parameters parametersJsonSchema response responseJsonSchema", "tools")
            matches(NAME, function["name"], "functionDeclarations.name")
            if "parametersJsonSchema" in function:
                rules.object_schema(function["parametersJsonSchema"], function["name"])
            rules.add_tool(seen, function["name"], read_schema(function, "parameters", "parametersJsonSchema"))
    choice = (body.get("toolConfig") or {}).get("functionCallingConfig") or {}
    require(choice.get("mode", "AUTO") in ("AUTO", "ANY", "NONE", "VALIDATED"), "Invalid function calling mode")
    require(set(choice.get("allowedFunctionNames", [])) <= set(seen.tools), "allowedFunctionNames must be declared")


def read_contents(seen, contents, ledger):
    waiting, previous, unsigned = [], None, []
    for index, content in enumerate(contents):
        role, parts, where = content.get("role", "user"), content.get("parts"), f"contents[{index}]"
        only(content, "role parts", where)
        require(role in ("user", "model"), f"{where}: Please use a valid role: user, model.")
        require(parts, f"{where}.parts must not be empty")
        for part in parts:
            read_part(seen, part, role, ledger, where)
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        # Gemini CLI counts the tokens of a tool result alone, without its call.
        if seen.kind == "count":
            continue
        require(len(responses) == len(waiting), f"{where}: {len(responses)} function responses to {len(waiting)} calls")
        for call, response in zip(waiting, responses, strict=True):
            require(role == "user", f"{where}: function responses belong in a user turn")
            require((response.get("id"), response["name"]) == (call.id, call.name), f"{where}: wrong answer to {call}")
            call.result = read_result(seen, response, where)
        calling = [part for part in parts if "functionCall" in part]
        waiting = [read_call(seen, part, ledger, where) for part in calling]
        if calling:
            require((previous, role) == ("user", "model"), f"{where}: a function call turn must follow a user turn")
            issued = ledger.by_call.get(waiting[0].id)
            if "thoughtSignature" not in calling[0] and (signs(seen.model) or (issued and issued.signature)):
                unsigned.append(where)
        elif role == "user" and not responses:
            unsigned = []  # only the current turn is checked
        previous = role
    require(not waiting, "The last function calls have no responses")
    if seen.kind == "generate" and re.match(r"gemini-(3\.[6-9]|[4-9])", seen.model):
        require(not is_model_turn(contents[-1]), "Requests ending with a model turn are not supported.")
    require(not unsigned, f"Function call is missing a thought_signature in {unsigned}")


def is_model_turn(content):
    """Recent models also take anything that follows a function response in one content for a turn of their own."""
    responses = ["functionResponse" in part for part in content["parts"]]
    return content.get("role") == "model" or (any(responses) and not responses[-1])


def signs(model):
    return bool(re.match(r"gemini-[3-9]", model))


def read_part(seen, part, role, ledger, where):
    only(part, DATA + " thought thoughtSignature mediaResolution videoMetadata", f"{where}.parts")
    require(len(set(part) & set(DATA.split())) == 1, f"{where}: a part must have exactly one kind of data")
    signature = part.get("thoughtSignature", SKIP_SIGNATURE)
    if signature != SKIP_SIGNATURE:
        signature = signature.replace("-", "+").replace("_", "/")  # protobuf takes both alphabets
        require(signature in ledger.by_signature, f"{where}: Corrupted thought signature.")
        seen.signatures.append(signature)
    if "text" in part:
        require(part["text"] or "thoughtSignature" in part, f"{where}: empty text parameter")
        texts = seen.reasoning if part.get("thought") else seen.user_texts if role == "user" else seen.assistant_texts
        texts.append(part["text"])
    elif "inlineData" in part:
        rules.add_media(seen, part["inlineData"]["mimeType"], part["inlineData"]["data"])
    elif "fileData" in part:
        seen.images.append((None, part["fileData"]["fileUri"]))


def read_call(seen, part, ledger, where):
    call = part["functionCall"]
    only(call, "id name args", f"{where}.functionCall")
    matches(NAME, call["name"], f"{where}.functionCall.name")
    require(isinstance(call.get("args", {}), dict), f"{where}.functionCall.args: expected an object")
    signer, issuer = ledger.by_signature.get(part.get("thoughtSignature")), ledger.by_call.get(call.get("id"))
    require(not (signer and issuer) or signer is issuer, f"{where}: the thought signature is another call's")
    return rules.add_call(seen, Call(call.get("id"), call["name"], call.get("args", {})))


def read_result(seen, response, where):
    only(response, "id name response parts", f"{where}.functionResponse")
    result = response["response"]
    require(isinstance(result, dict), f"{where}.functionResponse.response: expected an object")
    for part in response.get("parts", []):
        rules.add_media(seen, part["inlineData"]["mimeType"], part["inlineData"]["data"])
    require(response.get("parts") or b'"$ref":' not in dump(result), f"{where}: $ref matches no attached part")
    text = result.get("output", result.get("error"))
    return text if isinstance(text, str) else json.dumps(result, ensure_ascii=False)


def parts_of(turn, split):
    thinking = (turn.seen.body.get("generationConfig") or {}).get("thinkingConfig") or {}
    thoughts = split(turn.say.reasoning) if thinking.get("includeThoughts") or thinking.get("include_thoughts") else []
    texts = [{"text": piece} for piece in split(turn.say.text)]
    calls = [
        {"functionCall": {**({"id": call.id} if call.id else {}), "name": call.name, "args": arguments_object(call)}}
        for call in turn.calls
    ]
    if turn.signature and (calls or texts):
        (calls[0] if calls else texts[-1])["thoughtSignature"] = turn.signature
    return [{"text": piece, "thought": True} for piece in thoughts] + texts + calls


def response(turn, parts, last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    body = {"candidates": [candidate], "modelVersion": turn.seen.model, "responseId": turn.id}
    if last:
        words = {None: "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}
        candidate["finishReason"] = words.get(turn.say.stop, turn.say.stop)
    if last and (used := turn.say.usage):
        body["usageMetadata"] = {
            "promptTokenCount": used.input,
            "cachedContentTokenCount": used.cached,
            "candidatesTokenCount": used.output - used.reasoning,
            "thoughtsTokenCount": used.reasoning,
            "totalTokenCount": used.input + used.output,
        }
    return body


def whole(turn):
    return response(turn, parts_of(turn, lambda text: [text] if text else []), last=True)


def events(turn):
    chunks = [response(turn, [part], last=False) for part in parts_of(turn, fragments)]
    chunks.append(response(turn, [{"text": ""}], last=True))
    if "alt=sse" in turn.seen.path:
        return [data_event(chunk, b"\r\n\r\n") for chunk in chunks]
    return [(b",\r\n" if index else b"[") + dump(chunk) for index, chunk in enumerate(chunks)] + [b"]"]


def error(status, message, code=None):
    return {"error": {"code": status, "message": message, "status": code or STATUS.get(status, "INTERNAL")}}


def count(tokens):
    return {"totalTokens": tokens}


def models(names):
    methods = ["generateContent", "countTokens"]
    return {"models": [{"name": f"models/{name}", "supportedGenerationMethods": methods} for name in names]}
