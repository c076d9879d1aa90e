"""Find a prompt by any of its names, and read it as it was sent."""

import re
from contextlib import suppress
from dataclasses import dataclass

from proxy.agents.volatile import split_system
from proxy.base.errors import NotFound
from proxy.base.records import Session
from proxy.base.wording import some_of
from proxy.reports.analysis.prompts.catalogue import Catalogue, Sighting, Version
from proxy.reports.analysis.prompts.text import PromptText, read_prompt
from proxy.reports.analysis.timeline import read_timeline

_MIN_ID_PREFIX = 4
_WITH_VARIANT = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)


@dataclass
class Prompt:
    """One variant of a version, as one session sent it."""

    version: Version
    variant: int
    session: str
    call_id: str
    text: PromptText
    later_system: list[str]  # system messages further on in that session
    injected: list[str]


def split_variant(catalogue: Catalogue, reference: str) -> tuple[str, int | None]:
    """PROMPT:N names a variant, unless that is the name of a session."""
    match = _WITH_VARIANT.fullmatch(reference)
    if not match or catalogue.archive.session_named(reference):
        return reference, None
    return match[1], int(match[2])


def find(catalogue: Catalogue, reference: str, variant: int | None = None) -> Sighting:
    """The latest main prompt of AGENT, AGENT@VERSION or a session; or a version by its id or a prefix of it."""
    name, in_name = split_variant(catalogue, reference)
    found = max(_named(catalogue, name), key=lambda sighting: sighting.precedence)
    variant = in_name if variant is None else variant
    if variant is None or variant == found.variant:
        return found
    for sighting in catalogue.sightings:
        if sighting.version is found.version and sighting.variant == variant:
            return sighting
    raise NotFound(f"no variant {variant} of prompt {found.version.id}, which has {len(found.version.variants)}")


def find_of_call(catalogue: Catalogue, call_id: str) -> Sighting:
    if sighting := catalogue.sighting_of(catalogue.archive.call(call_id)):
        return sighting
    raise NotFound(f"call {call_id} has no system prompt and no tools")


def prompt_at(catalogue: Catalogue, sighting: Sighting) -> Prompt:
    call = sighting.call
    _, text = read_prompt(catalogue.archive, call)
    steps = read_timeline(catalogue.archive, sighting.session).steps
    alike = [step for step in steps if (step.call.preamble, step.call.purpose) == (call.preamble, call.purpose)]
    turns = dict.fromkeys(turn for step in alike for turn in step.turns)
    system_messages = dict.fromkeys(turn.message.text for turn in turns if turn.message.role == "system")
    in_system = [block for each in text.system for block in split_system(call.agent, each)[1]]
    in_messages = [block for turn in turns for block in turn.text.injected]
    return Prompt(
        version=sighting.version,
        variant=sighting.variant,
        session=sighting.session.name,
        call_id=call.id,
        text=text,
        later_system=[each for each in system_messages if each not in text.in_conversation],
        injected=list(dict.fromkeys([*in_system, *in_messages])),
    )


def _named(catalogue: Catalogue, reference: str) -> list[Sighting]:
    """Whole names come before prefixes, so a session called "cafe" is not taken for the start of an id."""
    archive = catalogue.archive
    found = (
        _of_agent(catalogue, reference)
        or _of_session(catalogue, archive.session_named(reference))
        or _with_id(catalogue, reference)
    )
    if not found:
        with suppress(NotFound):
            found = _of_session(catalogue, archive.session(reference))
    if not found:
        raise NotFound(f"no prompt, agent or session '{reference}' with a prompt; `shimtap prompts` lists them")
    return found


def _of_agent(catalogue: Catalogue, reference: str) -> list[Sighting]:
    agent, _, release = reference.partition("@")
    found = [sighting for sighting in catalogue.sightings if sighting.call.agent == agent]
    return [sighting for sighting in found if not release or sighting.call.agent_version == release]


def _of_session(catalogue: Catalogue, session: Session | None) -> list[Sighting]:
    return [sighting for sighting in catalogue.sightings if session and sighting.session.id == session.id]


def _with_id(catalogue: Catalogue, prefix: str) -> list[Sighting]:
    if len(prefix) < _MIN_ID_PREFIX:
        return []
    found = [sighting for sighting in catalogue.sightings if sighting.version.id.startswith(prefix)]
    ids = sorted({sighting.version.id for sighting in found})
    if len(ids) > 1:
        raise NotFound(f"'{prefix}' names several prompts: {some_of(ids)}")
    return found
