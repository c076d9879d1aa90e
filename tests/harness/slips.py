"""How open models write tool calls as text, and scripted models that make slips or have no tool calling."""

import json
import re
from dataclasses import replace

from .replies import Fail, Raw, Say, Usage
from .rules import require
from .seen import Call
from .wire import data_event

NOTE_SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "all": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
    },
}


def _each(template, argument="", around="{}"):
    """A form that writes each call by `template`, with its arguments as `json` or, by `argument`, as `tags`."""

    def write(calls):
        written = []
        for name, arguments in calls:
            values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
            tags = "".join(argument.format(key=key, value=value) for key, value in values.items())
            written.append(template.format(name=name, json=json.dumps(arguments), tags=tags))
        return around.format("".join(written))

    return write


def _listed(template):
    return lambda calls: template.format(json.dumps([{"name": name, "arguments": each} for name, each in calls]))


def _wide(text):
    return text.replace("|", "\uff5c").replace("_", "\u2581")


_DEEPSEEK = _wide("<|tool_calls_begin|>{}<|tool_calls_end|>")
_DSML = _wide("|DSML|")
TEXT_FORMS = {
    "hermes": _each('<tool_call>\n{{"name": "{name}", "arguments": {json}}}\n</tool_call>\n'),
    "hermes list": _listed("<tool_call>{}</tool_call>"),
    "qwen-coder": _each(
        "<tool_call>\n<function={name}>\n{tags}</function>\n</tool_call>\n",
        "<parameter={key}>\n{value}\n</parameter>\n",
    ),
    "qwen-coder, bare": _each("<function={name}>{tags}</function>", "<parameter={key}>{value}</parameter>"),
    "llama": _each('<|python_tag|>{{"name": "{name}", "parameters": {json}}}'),
    "llama's tag": _each("<function={name}>{json}</function>"),
    "mistral list": _listed("[TOOL_CALLS] {}"),
    "mistral": _each("[TOOL_CALLS]{name}[ARGS]{json}"),
    "glm": _each("<tool_call>{name}\n{tags}</tool_call>", "<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n"),
    "kimi": _each(
        "<|tool_call_begin|>functions.{name}:0<|tool_call_argument_begin|>{json}<|tool_call_end|>",
        around="<|tool_calls_section_begin|>{}<|tool_calls_section_end|>",
    ),
    "deepseek v3": _each(
        _wide("<|tool_call_begin|>function<|tool_sep|>{name}\n```json\n{json}\n```<|tool_call_end|>\n"),
        around=_DEEPSEEK,
    ),
    "deepseek v3.1": _each(_wide("<|tool_call_begin|>{name}<|tool_sep|>{json}<|tool_call_end|>"), around=_DEEPSEEK),
    "deepseek v3.2": _each(
        f'<{_DSML}invoke name="{{name}}">\n{{tags}}</{_DSML}invoke>\n',
        f'<{_DSML}parameter name="{{key}}" string="false">{{value}}</{_DSML}parameter>\n',
        f"<{_DSML}function_calls>\n{{}}</{_DSML}function_calls>",
    ),
    "minimax": _each(
        '<invoke name="{name}">\n{tags}</invoke>\n',
        '<parameter name="{key}">{value}</parameter>\n',
        "<minimax:tool_call>\n{}</minimax:tool_call>",
    ),
    "gpt-oss": _each(
        "<|start|>assistant<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{json}<|call|>"
    ),
}


def chat_stream(*deltas, finish="tool_calls"):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 120, "completion_tokens": 30}})
    return Raw([*(data_event({"id": "c", "model": "m", **chunk}) for chunk in chunks), b"data: [DONE]\n\n"])


def piece(arguments, name=None, index=0):
    head = {"id": f"call_{index}", "type": "function"} if name else {}
    return {"tool_calls": [{"index": index, **head, "function": {"name": name, "arguments": arguments}}]}


class Sloppy:
    """A chat model that plays an `EditTask` and gets every turn wrong in another way."""

    def __init__(self, task):
        self.task = task
        self.corrected = False

    def __call__(self, seen):
        if seen.schema:
            return Say(f"Easy.</think>```json\n{self.task(seen).text}\n```")
        if not seen.tools:
            return self.task(seen)
        was_told = bool(seen.calls) and "was not run" in seen.results[-1]
        self.corrected |= was_told
        say = self.task(replace(seen, calls=seen.calls[:-1]) if was_told else seen)
        if not say.calls:
            return replace(say, stop="end")
        if len(say.calls) > 1:
            return Say(f"{say.text}\n{TEXT_FORMS['qwen-coder'](say.calls)}")
        [(name, arguments)] = say.calls
        written = json.dumps(arguments)
        if len(seen.calls) == 2:  # past repair
            return chat_stream(piece(written[:-2] + '" "and', name))
        if was_told:  # a raw line break and a trailing comma, under a mangled name
            return chat_stream(piece(re.sub(r"(?<!\\)\\n", "\n", written)[:-1] + ",}", f"functions.{name.upper()}"))
        # Numbers as text, and the whole call again after its fragments.
        properties = seen.tools[name]["properties"]
        waits = {key: "20000" for key in ("timeout", "yield_time_ms") if key in properties}
        written = json.dumps(arguments | waits)
        return chat_stream(piece(written[:9], name), piece(written[9:]), piece(written, name))


class Toolless:
    """A model with no tool calling that plays a task by its prompt. Its server refuses tools or drops them."""

    def __init__(self, task, *, refuses):
        self.task, self.refuses = task, refuses

    def __call__(self, seen):
        if seen.tools and self.refuses:
            return Fail(400, f"{seen.model} does not support tools")
        usage = Usage(input=len("".join([seen.system, *seen.user_texts, *seen.assistant_texts])) // 4, output=30)
        if seen.tools:
            return Say("I cannot read files.", usage=usage)
        require(not seen.calls, "This template has no place for tool calls")
        offered = [json.loads(line) for line in seen.system.splitlines() if line.startswith('{"name":"')]
        results = re.findall(r"(?s)<tool_response>\n(.*?)\n</tool_response>", "\n".join(seen.user_texts))
        require("".join(seen.assistant_texts).count("<tool_call>") == len(results), "A call or a result was lost")
        tools = {tool["name"]: tool["parameters"] for tool in offered}
        say = self.task(replace(seen, tools=tools, calls=[Call(None, "", {}, result) for result in results]))
        return Say(say.text + TEXT_FORMS["hermes"](say.calls), usage=usage)
