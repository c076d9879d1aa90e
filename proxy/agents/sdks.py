"""The variables that the vendors' SDKs read, and so most programs that are built on them."""

import os
from collections.abc import Mapping

from proxy.agents import user_files
from proxy.agents.launching import CannotRecord, Endpoint, Launch, Wiring

BASE_URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
}
_VENDORS = {  # where a tap goes while the variable is not set
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "OPENAI_API_BASE": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GOOGLE_VERTEX_BASE_URL": "https://aiplatform.googleapis.com",
}
_OPENAIS = frozenset({"OPENAI_BASE_URL", "OPENAI_API_BASE"})
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OTHER_KEYS = ("GOOGLE_API_KEY", "ANTHROPIC_AUTH_TOKEN")  # an SDK would prefer these, so they must not stay real
_MODELS = ("OPENAI_MODEL", "OPENAI_MODEL_NAME", "ANTHROPIC_MODEL", "GEMINI_MODEL")


def launch(wiring: Wiring) -> Launch:
    """Wire a command of which we know nothing, by the SDKs' variables alone."""
    theirs = _with_dotenv(wiring) if wiring.endpoint.taps else wiring.environ
    environ = connection(wiring.endpoint, theirs)
    if model := wiring.endpoint.model:
        environ |= dict.fromkeys(_MODELS, model)
    return Launch(wiring.command, environ)


def connection(endpoint: Endpoint, theirs: Mapping[str, str]) -> dict[str, str]:
    own = {name: endpoint.through(theirs[name], name) for name in BASE_URLS if theirs.get(name)}
    environ = {name: endpoint.base_url + version for name, version in BASE_URLS.items()}
    if endpoint.taps and own.keys() & _OPENAIS:  # the name that is not set would lead the gateway's key to OpenAI
        environ = {name: url for name, url in environ.items() if name not in _OPENAIS}
    return environ | own | keys(endpoint, theirs)


def keys(endpoint: Endpoint, theirs: Mapping[str, str]) -> dict[str, str]:
    if not endpoint.key:
        return {}
    return dict.fromkeys([*_KEYS, *(name for name in _OTHER_KEYS if name in theirs)], endpoint.key)


def _with_dotenv(wiring: Wiring) -> dict[str, str]:
    """The user's variables, if the nearest .env file names no other server than they do.

    Our variable would hide the file's. If the command reads the file, that file's key would go to the vendor.
    """
    theirs = dict(wiring.environ)
    files = (folder / ".env" for folder in user_files.upwards(wiring.folder))
    file = next(filter(os.path.isfile, files), None)
    if file is None:
        return theirs
    exported_for_openai = next(filter(None, map(theirs.get, _OPENAIS)), None)
    for name, url in user_files.read_dotenv(file).items():
        if name not in BASE_URLS or not url or theirs.get(name):
            continue
        tapped = _VENDORS[name]
        if name in _OPENAIS and exported_for_openai:
            tapped = theirs[name] = exported_for_openai  # or the file's value would lead round us
        if _base_of(url) != _base_of(tapped):
            raise CannotRecord(f"{file} sets {name}, and the command may or may not read it", f"Export {name}")
    return theirs


def _base_of(url: str) -> str:
    return url.strip().rstrip("/").removesuffix("/v1")
