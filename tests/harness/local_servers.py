"""How Ollama and llama.cpp answer when they cannot parse the model's tool call.

Ollama: server/routes.go (streamResponse), middleware/openai.go, middleware/anthropic.go, harmony/harmonyparser.go.
llama.cpp: common/chat.cpp, and format_error in tools/server/server-context.cpp.
"""

from .replies import Raw
from .wire import data_event, dump

_LAST_EVENTS = (b'"finish_reason":"stop"', b"content_block_stop", b"response.output_text.done", b"response.completed")


def unparsed_call(reply, healthy_chunks, dialect, stream):
    """Both servers hold their headers back until there is output, so an early failure has a status of its own."""
    answer = {"ollama": _ollama, "llama.cpp": _llama_cpp}[reply.server]
    body, last_chunks = answer(reply.written, dialect)
    if not (stream and reply.text):
        return Raw(dump(body), 500, "application/json")
    end = next(at for at, chunk in enumerate(healthy_chunks) if any(mark in chunk for mark in _LAST_EVENTS))
    return Raw([*healthy_chunks[:end], *last_chunks])


def _ollama(written, dialect):
    """In mid-stream its error is taken for a reply with no fields, which only the chat dialect makes a chunk of."""
    message = f"error parsing tool call: raw='{written}', err=invalid character '\"' after object key:value pair"
    error = {"type": "api_error", "message": message}
    if dialect == "messages":
        return {"type": "error", "error": error, "request_id": "req_1"}, []
    choice = {"index": 0, "delta": {"content": ""}, "finish_reason": None}
    empty = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": ""}
    empty |= {"system_fingerprint": "fp_ollama", "choices": [choice]}
    return {"error": error | {"param": None, "code": None}}, [data_event(empty)] if dialect == "chat" else []


def _llama_cpp(written, dialect):
    error = {"code": 500, "message": f"Failed to parse input at pos 0: {written}", "type": "server_error"}
    last = b"event: error\n" + data_event(error) if dialect == "messages" else data_event({"error": error})
    return {"error": error}, [last]
