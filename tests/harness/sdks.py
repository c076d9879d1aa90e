"""The vendors' own SDKs as clients, behind one interface. A stream is read with the SDK's stream helper.

Importing them is slow, so `tests.harness` does not.
"""

import json
from dataclasses import dataclass

import anthropic
import openai
from google import genai
from google.genai import errors as genai_errors

from .prompts import QUESTION, SCHEMA, SYSTEM
from .replies import Usage


class ResponseFailed(Exception):
    """The Responses SDK only yields a failure, where the others raise it."""


ERRORS = (openai.APIError, anthropic.APIError, genai_errors.APIError, ResponseFailed)


@dataclass
class Heard:
    text: str
    reasoning: str
    calls: list  # (name, arguments)
    usage: Usage | None
    stop: str  # in the dialect's own word
    turn: list  # the reply as the SDK would send it back
    ids: list


def status_of(error):
    return getattr(error, "status_code", None) or getattr(error, "code", None)


class Chat:
    def __init__(self, url, key="dummy"):
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, _strict_response_validation=True)

    def ask(self, model, stream, later=()):
        request = {
            "model": model,
            "messages": [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}, *later],
            "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        }
        if stream:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.until_done().current_completion_snapshot
        else:
            reply = self.client.chat.completions.create(**request)
        message, used = reply.choices[0].message, reply.usage
        calls = message.tool_calls or []
        usage = used and Usage(
            used.prompt_tokens,
            used.completion_tokens,
            getattr(used.prompt_tokens_details, "cached_tokens", 0) or 0,
            reasoning=getattr(used.completion_tokens_details, "reasoning_tokens", 0) or 0,
        )
        echoed = [
            call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}}) for call in calls
        ]
        return Heard(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            usage,
            reply.choices[0].finish_reason,
            [{"role": "assistant", "content": message.content, **({"tool_calls": echoed} if calls else {})}],
            [call.id for call in calls],
        )

    def results(self, heard, texts):
        return [{"role": "tool", "tool_call_id": i, "content": t} for i, t in zip(heard.ids, texts, strict=True)]


class Responses(Chat):
    def ask(self, model, stream, later=()):
        request = {
            "model": model,
            "instructions": SYSTEM,
            "input": [{"role": "user", "content": QUESTION}, *later],
            "tools": [{"type": "function", "name": "read", "parameters": SCHEMA, "strict": False}],
            "store": False,
            "include": ["reasoning.encrypted_content"],
        }
        if stream:
            with self.client.responses.stream(**request) as events:
                *earlier, last = events
            reply = last.response
            if reply.error:
                raise ResponseFailed(reply.error.message)
            assert "".join(e.delta for e in earlier if e.type == "response.output_text.delta") == reply.output_text
        else:
            reply = self.client.responses.create(**request)
        calls, used = [item for item in reply.output if item.type == "function_call"], reply.usage
        usage = used and Usage(
            used.input_tokens,
            used.output_tokens,
            used.input_tokens_details.cached_tokens,
            reasoning=used.output_tokens_details.reasoning_tokens,
        )
        return Heard(
            reply.output_text,
            "".join(part.text for item in reply.output if item.type == "reasoning" for part in item.summary),
            [(call.name, json.loads(call.arguments)) for call in calls],
            usage,
            reply.incomplete_details.reason if reply.incomplete_details else reply.status,
            [item.model_dump(exclude_none=True, exclude={"parsed_arguments"}, warnings=False) for item in reply.output],
            [call.call_id for call in calls],
        )

    def results(self, heard, texts):
        pairs = zip(heard.ids, texts, strict=True)
        return [{"type": "function_call_output", "call_id": call_id, "output": text} for call_id, text in pairs]


class Messages:
    def __init__(self, url, key="dummy"):
        self.client = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)

    def ask(self, model, stream, later=()):
        request = {
            "model": model,
            "max_tokens": 4096,
            "system": SYSTEM,
            "messages": [{"role": "user", "content": QUESTION}, *later],
            "tools": [{"name": "read", "input_schema": SCHEMA}],
            "thinking": {"type": "adaptive"},
        }
        if stream:
            with self.client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = self.client.messages.create(**request)
        calls, used = [block for block in reply.content if block.type == "tool_use"], reply.usage
        cached = used.cache_read_input_tokens or 0
        usage = Usage(
            used.input_tokens + cached + (used.cache_creation_input_tokens or 0),
            used.output_tokens,
            cached,
            reasoning=getattr(used.output_tokens_details, "thinking_tokens", 0),
        )
        return Heard(
            "".join(block.text for block in reply.content if block.type == "text"),
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            [(call.name, call.input) for call in calls],
            None if usage == Usage() else usage,  # the dialect has no way to say "unknown"
            reply.stop_reason,
            [{"role": "assistant", "content": reply.content}],
            [call.id for call in calls],
        )

    def results(self, heard, texts):
        pairs = zip(heard.ids, texts, strict=True)
        return [
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": i, "content": t} for i, t in pairs]}
        ]


class Gemini:
    def __init__(self, url, key="dummy", **options):
        http = {"base_url": url, "retry_options": {"attempts": 1}}
        self.client = genai.Client(api_key=key, http_options=http, **options)

    def ask(self, model, stream, later=()):
        request = {
            "model": model,
            "contents": [{"role": "user", "parts": [{"text": QUESTION}]}, *later],
            "config": {
                "system_instruction": SYSTEM,
                "tools": [{"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}],
                "thinking_config": {"include_thoughts": True},
            },
        }
        models = self.client.models
        chunks = list(models.generate_content_stream(**request)) if stream else [models.generate_content(**request)]
        parts = [part for chunk in chunks for part in chunk.parts or []]
        calls, used = [part.function_call for part in parts if part.function_call], chunks[-1].usage_metadata
        usage = used and Usage(
            used.prompt_token_count,
            (used.candidates_token_count or 0) + (used.thoughts_token_count or 0),
            used.cached_content_token_count or 0,
            reasoning=used.thoughts_token_count or 0,
        )
        return Heard(
            "".join(part.text or "" for part in parts if not part.thought),
            "".join(part.text or "" for part in parts if part.thought),
            [(call.name, call.args) for call in calls],
            usage,
            chunks[-1].candidates[0].finish_reason.value,
            [{"role": "model", "parts": [part for part in parts if part.text != "" or part.thought_signature]}],
            [call.id for call in calls],
        )

    def results(self, heard, texts):
        answers = zip(heard.ids, heard.calls, texts, strict=True)
        parts = [{"function_response": {"id": i, "name": c[0], "response": {"output": t}}} for i, c, t in answers]
        return [{"role": "user", "parts": parts}]


SDKS = {"gemini": Gemini, "chat": Chat, "messages": Messages, "responses": Responses}
