"""Check a request against the types in its vendor's SDK. Unknown fields are refused, as the vendors refuse them."""

import collections.abc
import json
import types
import typing
from functools import cache

import typing_extensions
from anthropic.types import message_create_params
from google.genai import types as genai
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params

PARAMS = {
    "chat": completion_create_params.CompletionCreateParamsNonStreaming,
    "messages": message_create_params.MessageCreateParamsNonStreaming,
    "responses": response_create_params.ResponseCreateParamsNonStreaming,
}
GEMINI = {
    "contents": genai.Content,
    "systemInstruction": genai.Content,
    "tools": genai.Tool,
    "toolConfig": genai.ToolConfig,
    "generationConfig": genai.GenerationConfig,
}
WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


def check_request(dialect, body):
    if dialect != "gemini":
        problem = mismatch({key: value for key, value in body.items() if key != "stream"}, PARAMS[dialect], "body")
        assert problem is None, problem
        return
    for key, value in body.items():
        for item in value if isinstance(value, list) else [value]:
            GEMINI[key].model_validate_json(json.dumps(item))


@cache
def fields_of(shape):
    return typing_extensions.get_type_hints(shape, include_extras=True)


def mismatch(value, shape, where):
    """Why the value does not have this type, or None. pydantic would check an `Iterable` only when it is read."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    wrong = f"{where}: {str(value)[:80]} is not {shape}"
    if origin in WRAPPERS:
        return mismatch(value, arguments[0], where)
    if origin in (typing.Union, types.UnionType):
        problems = [mismatch(value, option, where) for option in arguments]
        return max(problems, key=lambda problem: problem.index(":")) if all(problems) else None
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else wrong
    if typing_extensions.is_typeddict(shape):
        return fields_mismatch(value, fields_of(shape), where) if isinstance(value, dict) else wrong
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else wrong
    if origin:
        items = enumerate(value) if isinstance(value, list) else None
        return first(mismatch(item, arguments[0], f"{where}[{n}]") for n, item in items) if items else wrong
    return None if isinstance(value, int | float if shape is float else shape) else wrong


def fields_mismatch(value, fields, where):
    required = {name for name, shape in fields.items() if typing.get_origin(shape) is typing_extensions.Required}
    if odd := (value.keys() - fields.keys()) | (required - value.keys()):
        return f"{where}: unknown or missing {sorted(odd)}"
    return first(mismatch(item, fields[name], f"{where}.{name}") for name, item in value.items())


def first(problems):
    return next(filter(None, problems), None)
