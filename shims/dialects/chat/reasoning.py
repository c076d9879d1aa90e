"""Reasoning is not part of the chat dialect, so each provider has found its own place for it."""

from shims import fields
from shims.fitting import efforts
from shims.jsonio import dumps_text, loads
from shims.model import Json, Message, Reasoning, ReasoningState
from shims.notes import Notes
from shims.profile import Feature, Profile

DETAILS = "reasoning_details"  # OpenRouter's list, which must go back unchanged
GOOGLE = "google_signature"

_OPEN, _CLOSE = "<think>", "</think>"


def reasoning_text(message: Json) -> Reasoning | None:
    for form in ("reasoning_content", "reasoning"):
        if (text := message.get(form)) and type(text) is str:
            return Reasoning(text, form)
    return None


def reasoning_in(message: Json) -> list[Reasoning]:
    """The reasoning of a turn in a client's history."""
    found = [reasoning] if (reasoning := reasoning_text(message)) else []
    if details := fields.objects(message, DETAILS):
        found.append(sealed_details(details))
    return found


def sealed_details(details: list[Json]) -> Reasoning:
    return Reasoning("", DETAILS, ReasoningState(DETAILS, dumps_text(details)))


def thinking_text(block: Json) -> str:
    """Mistral's form: a content block that holds text blocks."""
    return "".join(fields.string(inner, "text") for inner in fields.blocks(block, "thinking"))


def signature_in(holder: Json) -> ReasoningState | None:
    signature = fields.string(fields.obj(fields.obj(holder, "extra_content"), "google"), "thought_signature")
    return ReasoningState(GOOGLE, signature) if signature else None


def with_signature(signature: str) -> Json:
    return {"extra_content": {"google": {"thought_signature": signature}}}


def signed(calls: list[Json], notes: Notes) -> list[Json]:
    """An earlier turn's tool calls for Google's endpoint, which refuses them unless the first has a signature."""
    if signature_in(calls[0]):
        return calls
    notes.add("added", "Google's placeholder signature on tool calls that have none")
    return [{**calls[0], **with_signature("skip_thought_signature_validator")}, *calls[1:]]


def required_effort(asked: str, has_tools: bool, profile: Profile, notes: Notes) -> str:
    """The effort that this model demands of such a request, whatever the client asked for. Mostly there is none."""
    if has_tools and profile.refuses(Feature.THINKING_WITH_TOOLS):
        if asked != efforts.OFF:
            notes.add("forced", "reasoning effort none, without which this model takes no tools on chat")
        return efforts.OFF
    if profile.default_effort and not asked:
        notes.add("added", f"reasoning effort {profile.default_effort}, since this model demands one")
        return profile.default_effort
    return ""


def write_reasoning(turn: Message, out: Json, profile: Profile, notes: Notes) -> None:
    """Add an earlier turn's reasoning to its wire message, where this upstream takes it."""
    blocks = [part for part in turn.parts if isinstance(part, Reasoning)]
    for seal in (block.seal for block in blocks if block.seal):
        if seal.kind == GOOGLE:
            out.update(with_signature(seal.data))
        elif seal.kind == DETAILS and not profile.refuses(Feature.REASONING_DETAILS):
            out[DETAILS] = loads(seal.data)
    text = "".join(block.text for block in blocks)
    if not (text or profile.reasoning_required):
        return
    form: str = profile.reasoning_field
    if form == "echo":
        form = blocks[0].form if turn.native and blocks else "none"
    if form in profile.refused or (profile.refuses(Feature.EARLIER_REASONING) and not profile.reasoning_required):
        form = "none"
    if form in ("reasoning", "reasoning_content"):
        out[form] = text or profile.blank_reasoning
    elif form == "content":
        said = [{"type": "text", "text": out["content"]}] if out["content"] else []
        out["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}, *said]
    elif form == "tags":
        out["content"] = f"{_OPEN}{text}{_CLOSE}\n\n{out['content'] or ''}"
    elif DETAILS not in out:
        notes.add("dropped", "earlier reasoning text, which this upstream does not take back")


class ThinkTags:
    """Split `<think>...</think>` off the start of a text that arrives in pieces."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""  # may turn out to be part of a tag

    def feed(self, piece: str) -> tuple[str, str]:
        """The reasoning and the answer text that this piece settles."""
        text = self._held + piece
        self._held = ""
        thought = ""
        if self._state == "start":
            if text.lstrip().startswith(_OPEN):
                self._state = "thinking"
                text = text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                text = ""
            else:
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                self._state = "gap"
            elif (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
                thought, self._held = thought[:start], thought[start:]
        if self._state == "gap" and (text := text.lstrip()):
            self._state = "answer"
        return thought, text

    def close(self) -> tuple[str, str]:
        return (self._held, "") if self._state == "thinking" else ("", self._held)
