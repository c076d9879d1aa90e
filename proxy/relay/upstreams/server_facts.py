"""What a server says of the model that it has loaded. Each kind of server says it in a place of its own.

It is always the loaded window that counts, never the one that the model was trained for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shims import fields
from shims.model import Json

_SMALLEST_WINDOW = 256


@dataclass(frozen=True, slots=True)
class ServerFacts:
    window: int | None = None
    output_cap: int | None = None
    takes_tools: bool | None = None
    server: str = ""  # its kind, if that shows

    def __or__(self, other: "ServerFacts") -> "ServerFacts":
        """These facts, with the other's where these have none."""
        return ServerFacts(
            self.window or other.window,
            self.output_cap or other.output_cap,
            other.takes_tools if self.takes_tools is None else self.takes_tools,
            self.server or other.server,
        )


OLLAMA, LLAMA_CPP, VLLM, LM_STUDIO = "Ollama", "llama.cpp", "vLLM", "LM Studio"

_WINDOW_SETTINGS = {
    OLLAMA: "OLLAMA_CONTEXT_LENGTH=65536 for `ollama serve`",
    LLAMA_CPP: "llama-server -c 65536",
    VLLM: "vllm serve --max-model-len 65536",
    LM_STUDIO: "lms load --context-length 65536",
}


def how_to_enlarge(facts: ServerFacts) -> str:
    """Ollama is the one that cuts prompts in silence, so it is the example if the server's kind is unknown."""
    return f"load the model with a larger window, as with {_WINDOW_SETTINGS[facts.server or OLLAMA]}"


def from_listing(doc: Json, model: str, window_fields: tuple[str, str]) -> ServerFacts:
    """The list of models, in any dialect: llama.cpp, vLLM, OpenRouter, and most hosted providers."""
    entries = _objects(doc.get("data")) or _objects(doc.get("models"))
    # llama.cpp answers with its one model whatever name is asked for.
    sole = [entry for entry in entries if len(entries) == 1 and "meta" in entry]
    for entry in _named(entries, model) or sole:
        if window := _tokens(_inner(entry, "meta"), "n_ctx"):
            return ServerFacts(window, server=LLAMA_CPP)
        if window := _tokens(entry, "max_model_len"):
            return ServerFacts(window, server=VLLM)
        provider = _inner(entry, "top_provider")
        window = _tokens(provider, "context_length") or _tokens(entry, window_fields[0], "context_window")
        cap = _tokens(provider, "max_completion_tokens") or _tokens(entry, window_fields[1], "max_completion_tokens")
        return ServerFacts(window, cap)
    return ServerFacts()


def _from_llama_cpp(doc: Json, model: str) -> ServerFacts:
    settings = _inner(doc, "default_generation_settings")
    if not settings:
        return ServerFacts()
    abilities = _inner(doc, "chat_template_caps")
    says = [abilities[key] for key in ("supports_tools", "supports_tool_calls") if isinstance(abilities.get(key), bool)]
    cap = _tokens(_inner(settings, "params"), "n_predict")
    return ServerFacts(_tokens(settings, "n_ctx"), cap, any(says) if says else None, LLAMA_CPP)


def _from_ollama(doc: Json, model: str) -> ServerFacts:
    """It lists only the models that are loaded now."""
    if not isinstance(doc.get("models"), list):
        return ServerFacts()
    windows = (_tokens(entry, "context_length") for entry in _named(_objects(doc["models"]), model))
    return ServerFacts(next(windows, None), server=OLLAMA)


def _from_lm_studio(doc: Json, model: str) -> ServerFacts:
    for entry in _objects(doc.get("models")):
        instances = _objects(entry.get("loaded_instances"))
        for instance in _named(instances, model) or (instances if _named([entry], model) else []):
            return ServerFacts(_tokens(_inner(instance, "config"), "context_length"), server=LM_STUDIO)
    knows_instances = any("loaded_instances" in entry for entry in _objects(doc.get("models")))
    return ServerFacts(server=LM_STUDIO if knows_instances else "")


def _from_older_lm_studio(doc: Json, model: str) -> ServerFacts:
    for entry in _named(_objects(doc.get("data")), model):
        if window := _tokens(entry, "loaded_context_length"):
            return ServerFacts(window, server=LM_STUDIO)
    return ServerFacts()


# By the path from the server's root. What these say comes before what the list of models says.
OWN_ROUTES: dict[str, Callable[[Json, str], ServerFacts]] = {
    "/props?model={model}": _from_llama_cpp,
    "/api/ps": _from_ollama,
    "/api/v1/models": _from_lm_studio,
    "/api/v0/models": _from_older_lm_studio,
}


def _named(entries: list[Json], model: str) -> list[Json]:
    names = (model, f"{model}:latest", f"models/{model}")
    return [entry for entry in entries if any(entry.get(key) in names for key in ("id", "name", "model", "key"))]


def _tokens(holder: Json, *keys: str) -> int | None:
    count = fields.count(holder, *keys)
    return count if count and count >= _SMALLEST_WINDOW else None


def _inner(holder: Json, key: str) -> Json:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
