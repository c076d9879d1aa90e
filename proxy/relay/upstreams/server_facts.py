"""What a server says of a model. Each kind of server says it in a place of its own.

On a server that loads models it is the loaded window that counts, never the one that the model was trained for. So
until the model is loaded its window is unknown, whatever the list of models says.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from proxy.relay.upstreams.model_list import ModelList, objects_in
from shims import fields
from shims.model import Json

_SMALLEST_WINDOW = 256


@dataclass(frozen=True, slots=True)
class ServerKind:
    """How one of the servers that people start themselves behaves. The defaults are for any other server."""

    name: str = ""
    how_to_enlarge: str = "use a model with a larger window, or have the server load it with one"
    loads_without_a_call: bool = False
    refuses_long_prompts: bool = False  # so a reply shows that the prompt was read whole
    drops_old_messages: bool = False  # to fit its window, and says nothing
    drops_references: bool = False  # $ref, from a schema
    parses_calls: bool = False  # and breaks off a reply whose call it cannot parse
    hides_parse_errors: bool = False  # behind its parser's bare words, or a stream that just ends

    def __bool__(self) -> bool:
        return bool(self.name)


OTHER_SERVER = ServerKind()
OLLAMA = ServerKind(
    "Ollama",
    "give Ollama a larger window: with the context length slider in its app's settings; for its Linux service, "
    'with Environment="OLLAMA_CONTEXT_LENGTH=65536" in `systemctl edit ollama`, and a restart; '
    "or with that variable, if you run `ollama serve` yourself",
    loads_without_a_call=True,
    drops_old_messages=True,
    drops_references=True,
    parses_calls=True,
    hides_parse_errors=True,
)
LLAMA_CPP = ServerKind(
    "llama.cpp",
    "load the model with a larger window, as with llama-server -c 65536",
    loads_without_a_call=True,
    refuses_long_prompts=True,
    parses_calls=True,
)
VLLM = ServerKind(
    "vLLM", "load the model with a larger window, as with vllm serve --max-model-len 65536", refuses_long_prompts=True
)
LM_STUDIO = ServerKind("LM Studio", "load the model with a larger window, as with lms load --context-length 65536")


@dataclass(frozen=True, slots=True)
class ServerFacts:
    window: int | None = None
    output_cap: int | None = None
    takes_tools: bool | None = None
    server: ServerKind = OTHER_SERVER
    has_one_model: bool = False  # and answers with it, whatever name is asked for

    def __or__(self, other: "ServerFacts") -> "ServerFacts":
        """These facts, with the other's where these have none."""
        return ServerFacts(
            self.window or other.window,
            self.output_cap or other.output_cap,
            other.takes_tools if self.takes_tools is None else self.takes_tools,
            self.server or other.server,
            self.has_one_model or other.has_one_model,
        )


# Where an entry in a list of models has them. The first that is there counts.
_WINDOW_PATHS = (
    "top_provider.context_length",  # OpenRouter
    "max_input_tokens",  # Anthropic, LiteLLM
    "inputTokenLimit",  # Google
    "capabilities.limits.max_prompt_tokens",  # GitHub Copilot
    "capabilities.limits.max_context_window_tokens",
    "context_length",
    "context_window",
    "max_context_length",  # Mistral
    "context_size",
    "metadata.context_length",
)
_CAP_PATHS = (
    "top_provider.max_completion_tokens",
    "outputTokenLimit",
    "capabilities.limits.max_output_tokens",
    "max_output_tokens",
    "max_completion_tokens",
)


def from_list(models: ModelList, model: str) -> ServerFacts:
    first = next(iter(models.entries.values()), {})
    is_router = _at(first, "status.value") is not None  # llama.cpp's, which says whether each model is loaded
    if len(models.entries) == 1 and not is_router and (window := _tokens(first, "meta.n_ctx")):
        return ServerFacts(window, server=LLAMA_CPP, has_one_model=True)
    entry = models.find(model) or {}
    if is_router or entry.get("owned_by") == "llamacpp" or _tokens(entry, "meta.n_ctx"):
        return ServerFacts(_tokens(entry, "meta.n_ctx"), server=LLAMA_CPP)
    if window := _tokens(entry, "max_model_len"):
        return ServerFacts(window, server=VLLM)
    cap = _tokens(entry, *_CAP_PATHS)
    if entry.get("type") == "model" or "max_input_tokens" in entry:  # outside Anthropic's shape it may be the window
        cap = cap or _tokens(entry, "max_tokens")
    return ServerFacts(_tokens(entry, *_WINDOW_PATHS), cap)


def _from_llama_cpp(doc: Json, model: str) -> ServerFacts:
    settings = doc.get("default_generation_settings")
    if not isinstance(settings, dict):
        return ServerFacts()
    abilities = [_at(doc, f"chat_template_caps.{name}") for name in ("supports_tools", "supports_tool_calls")]
    says = [ability for ability in abilities if isinstance(ability, bool)]
    takes_tools = any(says) if says else None
    return ServerFacts(_tokens(settings, "n_ctx"), _tokens(settings, "params.n_predict"), takes_tools, LLAMA_CPP)


def _from_ollama(doc: Json, model: str) -> ServerFacts:
    """Ollama lists only the models that are loaded now."""
    if not isinstance(doc.get("models"), list):
        return ServerFacts()
    return ServerFacts(_tokens(ModelList.on(doc).find(model) or {}, "context_length"), server=OLLAMA)


def from_ollama_under_another_name(doc: Json) -> ServerFacts:
    """The window of a model that has just been loaded. Ollama lists models that share weights by one name."""
    windows = {_tokens(entry, "context_length") for entry in objects_in(doc, "models")}
    return ServerFacts(windows.pop() if len(windows) == 1 else None)


def _from_lm_studio(doc: Json, model: str) -> ServerFacts:
    entries = [entry for entry in objects_in(doc, "models") if "loaded_instances" in entry]
    if not entries:
        return ServerFacts()
    by_own_name = ModelList(each for entry in entries for each in objects_in(entry, "loaded_instances")).find(model)
    of_the_model = objects_in(ModelList(entries).find(model) or {}, "loaded_instances")
    instance = by_own_name or next(iter(of_the_model), {})
    return ServerFacts(_tokens(instance, "config.context_length"), server=LM_STUDIO)


def _from_older_lm_studio(doc: Json, model: str) -> ServerFacts:
    entry = ModelList.on(doc).find(model) or {}
    window = _tokens(entry, "loaded_context_length")
    if window or entry.get("state") == "not-loaded":
        return ServerFacts(window, server=LM_STUDIO)
    return ServerFacts()


# By the path from the server's root. What these say comes before what the list of models says.
OWN_ROUTES: dict[str, Callable[[Json, str], ServerFacts]] = {
    "/props?model={model}&autoload=false": _from_llama_cpp,  # or a router would load it, and might unload another
    "/api/ps": _from_ollama,
    "/api/v1/models": _from_lm_studio,
    "/api/v0/models": _from_older_lm_studio,
}


def _tokens(holder: Json, *paths: str) -> int | None:
    for path in paths:
        count = fields.count({path: _at(holder, path)}, path)
        if count and count >= _SMALLEST_WINDOW:
            return count
    return None


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
