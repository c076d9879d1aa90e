"""Scripted stand-ins for the servers that people run themselves, in the chat dialect.

tests/servers/test_stand_ins.py holds those of Ollama and llama.cpp to the same assertions as the real ones. Those of
vLLM and LM Studio follow only their documentation and reports.
"""

import json
import threading
import time
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

from .replies import Fail, Raw, Say, Usage
from .upstream import JSON, Upstream
from .wire import dump

TRAINED_WINDOW = 131_072
BYTES_A_TOKEN = 4
SEVEN_KEYWORDS = ("anyOf", "type", "items", "description", "enum", "properties", "required")


def count(*parts):
    return sum(len(dump(part)) for part in parts if part) // BYTES_A_TOKEN


def llama_cpp_error(status, message, kind="invalid_request_error", **figures):
    return Fail(status, body={"error": {"code": status, "message": message, "type": kind, **figures}})


class ScriptedServer(Upstream):
    """Has the model "small". The script sees only the requests that the server would give to a model."""

    def __init__(self, window, script=lambda seen: "The capital of France is Paris.", *, loading_s=0):
        super().__init__("chat", script)
        self.window, self.loading_s = window, loading_s
        self.loaded = set()

    def load(self, model):
        if model not in self.loaded:
            time.sleep(self.loading_s)
            self.loaded.add(model)

    def unload(self):
        self.loaded.clear()

    def answer(self, seen):
        url = urlsplit(seen.path)
        if url.path == "/v1/chat/completions":
            return super().answer(seen)
        self.probes.append(seen)
        fields = json.loads(seen.raw) if seen.raw else dict(parse_qsl(url.query))
        reply = self.own_route(url.path, fields) or Fail(404, "Not Found")
        return self.render(reply, seen) if isinstance(reply, Fail) else Raw(dump(reply), content_type=JSON)

    def generate(self, seen, tokens):
        reply = super().choose(seen)
        return replace(reply, usage=Usage(tokens, 8)) if isinstance(reply, Say) else reply


class Ollama(ScriptedServer):
    """Also has "tooled", which takes tools. It cuts a prompt that is too long, and says nothing."""

    MODELS = ("tooled:latest", "small:latest")
    dropped = 0  # messages

    def own_route(self, path, fields):
        if path == "/v1/models":
            return {"object": "list", "data": [{"id": name, "owned_by": "library"} for name in self.MODELS]}
        if path == "/api/ps":
            return {"models": [{"name": name, "model": name, "context_length": self.window} for name in self.loaded]}
        if path == "/api/generate":
            return self.loading(fields["model"]) or {"done": True, "done_reason": "load"}
        return None

    def loading(self, model):
        if self.tagged(model) not in self.MODELS:
            return Fail(404, body={"error": {"message": f"model '{model}' not found", "type": "not_found_error"}})
        if not self.loaded:  # the two share their weights, and so are loaded as one
            self.load(self.tagged(model))
        return None

    @staticmethod
    def tagged(model):
        return model.lower() if ":" in model else f"{model.lower()}:latest"

    def choose(self, seen):
        if seen.tools and self.tagged(seen.model) == "small:latest":
            return Fail(400, "registry.ollama.ai/library/small:latest does not support tools")
        if failure := self.loading(seen.model):
            return failure
        seen.tools = {name: self.parameters_as_read(schema) for name, schema in seen.tools.items()}
        tools = seen.body.get("tools")
        system = [message for message in seen.body["messages"] if message["role"] == "system"]
        turns = [message for message in seen.body["messages"] if message["role"] != "system"]
        while len(turns) > 1 and count(tools, system, turns) > self.window:
            del turns[0]
            self.dropped += 1
        return self.generate(seen, min(count(tools, system, turns), self.window))

    @classmethod
    def parameters_as_read(cls, schema):
        kept = {key: schema[key] for key in ("type", "$defs", "items", "required") if schema.get(key)}
        return kept | {"properties": cls.property_as_read(schema).get("properties")}

    @classmethod
    def property_as_read(cls, schema):
        kept = {key: schema[key] for key in SEVEN_KEYWORDS if key in schema}
        if "anyOf" in kept:
            kept["anyOf"] = list(map(cls.property_as_read, kept["anyOf"]))
        if "properties" in kept:
            kept["properties"] = {name: cls.property_as_read(each) for name, each in kept["properties"].items()}
        return kept


class LlamaCpp(ScriptedServer):
    """Answers to any name. Without `takes_tools` it leaves them out of the prompt, and says nothing."""

    def __init__(self, *args, takes_tools=False, **options):
        super().__init__(*args, **options)
        self.takes_tools = takes_tools
        self.running = []  # the tokens of each call; all share one cache
        self.cache_filled = threading.Event()

    def own_route(self, path, fields):
        if path == "/v1/models":
            return {"object": "list", "data": [self.entry()]}
        if path == "/props":
            abilities = dict.fromkeys(("supports_tools", "supports_tool_calls"), self.takes_tools)
            settings = {"n_ctx": self.window, "params": {"n_predict": -1}}
            return {"default_generation_settings": settings, "chat_template_caps": abilities, "total_slots": 4}
        return None

    def entry(self):
        return {"id": "small", "owned_by": "llamacpp", "meta": {"n_ctx": self.window, "n_ctx_train": TRAINED_WINDOW}}

    def choose(self, seen):
        if not self.takes_tools:
            seen.tools = {}
        tokens = count(seen.body["messages"], seen.tools and seen.body["tools"])
        if tokens >= self.window:
            words = f"request ({tokens} tokens) exceeds the available context size ({self.window} tokens)"
            figures = {"n_prompt_tokens": tokens, "n_ctx": self.window}
            return llama_cpp_error(400, f"{words}, try increasing it", "exceed_context_size_error", **figures)
        with self.lock:
            if not self.running:
                self.cache_filled.clear()
            self.running.append(tokens)
            if sum(self.running) > self.window:
                self.cache_filled.set()
        try:
            reply = self.generate(seen, tokens)
            if self.cache_filled.is_set():
                return llama_cpp_error(500, "Context size has been exceeded.", "server_error")
            return reply
        finally:
            self.running.remove(tokens)


class LlamaCppRouter(LlamaCpp):
    """Builds after the one that the tests run also list the trained window, as `context_length`."""

    def own_route(self, path, fields):
        if path != "/props":
            return super().own_route(path, fields)
        if "model" not in fields:
            return {"role": "router", "default_generation_settings": {"params": None, "n_ctx": 0}}
        if fields["model"] == "small" and not self.loaded and fields.get("autoload") == "false":
            return llama_cpp_error(400, "model is not loaded")
        return self.loading(fields["model"]) or super().own_route(path, fields)

    def entry(self):
        entry = super().entry() | {"context_length": TRAINED_WINDOW, "status": {"value": "loaded"}}
        if not self.loaded:
            del entry["meta"]
            entry["status"] = {"value": "unloaded"}
        return entry

    def loading(self, model):
        return self.load(model) if model == "small" else llama_cpp_error(400, f"model '{model}' not found")

    def choose(self, seen):
        return self.loading(seen.model) or super().choose(seen)


class Vllm(ScriptedServer):
    """It counts the room for the reply against the window too."""

    def own_route(self, path, fields):
        if path == "/v1/models":
            return {"object": "list", "data": [{"id": "small", "owned_by": "vllm", "max_model_len": self.window}]}
        return None

    def choose(self, seen):
        tokens, cap = count(seen.body["messages"], seen.body.get("tools")), seen.max_tokens or 0
        if tokens + cap > self.window:
            asked = f"you requested {tokens + cap} tokens ({tokens} in the messages, {cap} in the completion)"
            return Fail(400, f"This model's maximum context length is {self.window} tokens. However, {asked}.")
        return self.generate(seen, tokens)


class LmStudio(ScriptedServer):
    """Loads a model at its first call. `api` is "v1", or "v0" for releases before 0.4."""

    def __init__(self, *args, api="v1", **options):
        super().__init__(*args, **options)
        self.api = api

    def own_route(self, path, fields):
        trained = {"max_context_length": TRAINED_WINDOW}
        if path == "/v1/models":
            return {"object": "list", "data": [{"id": "small", "owned_by": "organization_owner"}]}
        if path == "/api/v1/models" and self.api == "v1":
            instances = [{"id": name, "config": {"context_length": self.window}} for name in self.loaded]
            return {"models": [{"key": "small", "loaded_instances": instances, **trained}]}
        if path == "/api/v0/models":
            state = (
                {"state": "loaded", "loaded_context_length": self.window} if self.loaded else {"state": "not-loaded"}
            )
            return {"data": [{"id": "small", **trained, **state}]}
        return {"error": f"Unexpected endpoint or method. (GET {path}). Returning 200 anyway"}

    def answer_probe(self, seen):
        self.load(json.loads(seen.raw)["model"])
        return Raw(dump({"choices": []}), content_type=JSON)

    def choose(self, seen):
        self.load(seen.model)
        return self.generate(seen, count(seen.body["messages"], seen.body.get("tools")))
