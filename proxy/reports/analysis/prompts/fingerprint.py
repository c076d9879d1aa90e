"""What one request says of its prompt, small enough to keep for every request in a store.

A prompt holds dates, folders and the like, so no two runs send the same text. Its version is the digest of its steady
form, in which those are masked. Its variant is the digest of the exact text.
"""

from dataclasses import dataclass

from xxhash import xxh3_64_hexdigest

from proxy.agents.volatile import split_system
from proxy.base.records import Call, Session
from proxy.base.terminal import one_line
from proxy.reports.analysis.prompts.text import PromptText, opening_messages, read_prompt, steady
from proxy.reports.analysis.timeline.contents import Turn
from proxy.store.archive import Archive
from shims import fields
from shims.jsonio import dumps
from shims.model import Json
from shims.tokens import text_tokens, tool_tokens

_ID_LENGTH = 10
_OPENING_WIDTH = 120


@dataclass(frozen=True)
class Fingerprint:
    version: str  # digest of the steady form
    core: str  # the same without system messages in the conversation, which a compaction rearranges
    variant: str  # digest of the text as it was sent
    is_compacted: bool  # the conversation opens with a summary
    opening: str
    characters: int
    system_tokens: int
    tool_tokens: int
    tools: list[str]


def run_folder(session: Session) -> str | None:
    return session.run.folder if session.run else None


def fingerprint(archive: Archive, call: Call, session: Session, masks: tuple[str, ...]) -> Fingerprint | None:
    """None if the request has no prompt."""
    request, exact = read_prompt(archive, call)
    if exact.is_empty:
        return None
    settled = steady(call.agent, request, exact, run_folder(session), masks)
    identity = _identity(settled)
    own = [split_system(call.agent, text)[0] for text in exact.system_texts]
    return Fingerprint(
        version=_digest(call, identity),
        core=_digest(call, identity | {"in_conversation": []}),
        variant=xxh3_64_hexdigest(dumps(exact)),
        is_compacted=any(Turn(call.agent, message).text.summaries for message in opening_messages(request)),
        opening=one_line(" ".join(settled.system_texts), _OPENING_WIDTH),
        characters=sum(map(len, own)),
        system_tokens=sum(map(text_tokens, own)),
        tool_tokens=sum(map(tool_tokens, request.tools)),
        tools=[tool.name for tool in request.tools],
    )


def _identity(text: PromptText) -> Json:
    """Ids name exported files that people keep in git, so what is empty is left out and changes no id."""
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        | fields.present(settings=tool.settings)
        for tool in text.tools
    ]
    parts = {"system": text.system, "in_conversation": text.in_conversation, "tools": tools}
    return parts | {"hosted_tools": text.hosted_tools} | fields.present(hosted_settings=text.hosted_settings)


def _digest(call: Call, identity: Json) -> str:
    return xxh3_64_hexdigest(dumps([call.agent, call.purpose, call.client_dialect, identity]))[:_ID_LENGTH]
