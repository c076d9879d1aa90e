"""Read the calls that end a reply, out of text that begins with a call.

A model that calls a tool stops and waits for the result. So the text is read from left to right as runs, which are
calls with only white space between them, and a run is taken only if it ends the reply. One that words follow was
being quoted or discussed, and stays text.

A run is taken whole or not at all. Nothing after a broken call is looked at, because nobody knows where that call
ends: what seems to be the next one may be the content of a file that it writes.
"""

import re
from dataclasses import dataclass, field

from shims.jsonio import Malformed, dumps_text
from shims.model import Mistake, Request, ToolCall
from shims.reply.repairs import thoughts
from shims.reply.repairs.copies import any_is_copied
from shims.reply.repairs.markers import MarkerWatch
from shims.reply.repairs.names import same_but_for_spelling, tool_meant
from shims.reply.repairs.text_forms import BARE_JSON, FORMS, WrittenCall, read_calls
from shims.reply.repairs.value_types import TypeRepairer, properties_of

_BARE_OPENING = re.compile(r"\s*+(?:\[\s*+)?\{")
_CLOSING_TAG = re.compile(r"</(?:\w+:)?tool_calls?>")
_ONLY_WORDS = re.compile(r"\s*+\w[^<{}]*+")
_GAP = re.compile(r"\s*+")
# Some servers leave the end token or the stop sequence in the text.
_END_OF_REPLY = re.compile(r"(?:\s|</s>|<tool_response>|<[|\uff5c][\w\u2581]++[|\uff5c]>)*+\Z")


@dataclass(slots=True)
class Reading:
    before: str = ""  # the text before the calls
    calls: list[ToolCall] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)  # what was repaired in those calls
    mistake: Mistake | None = None  # why no call can be taken, if the model seems to have meant one


@dataclass(slots=True)
class _Run:
    start: int
    end: int
    calls: list[WrittenCall] = field(default_factory=list)
    markups: list[str] = field(default_factory=list)


def read_written_calls(text: str, request: Request) -> Reading:
    watch = MarkerWatch([tool.name for tool in request.tools], whole_reply=False)
    end_of_thought = thoughts.end_of_unopened(text) or 0
    start: int | None = 0
    while start is not None:
        try:
            run = _run_at(text, start)
        except Malformed as error:
            if start >= end_of_thought or not _CLOSING_TAG.search(text, start, end_of_thought - len("</think>")):
                return _broken(text[start:], error)
            start = watch.next_call(text, end_of_thought)  # it was only a sketch
            continue
        if run.calls and _END_OF_REPLY.match(text, run.end):
            return _taken(run, text, request)
        start = watch.next_call(text, run.end) if run.calls else None
    return Reading()


def _broken(written: str, error: Malformed) -> Reading:
    """A broken call that is closed, and that only words follow, was an example."""
    *_, last = None, *_CLOSING_TAG.finditer(written)
    if last and _ONLY_WORDS.fullmatch(written, last.end()):
        return Reading()
    return Reading(mistake=Mistake(str(error), written))


def _run_at(text: str, start: int) -> _Run:
    """Raises `Malformed` if a call in it is broken."""
    is_bare = _BARE_OPENING.match(text, start)
    forms = [BARE_JSON] if is_bare else list(FORMS.values())
    run, position = _Run(start, start), start
    while found := read_calls(text, position, forms):
        calls, run.end = found
        run.calls += calls
        run.markups.append(text[position : run.end])
        gap = _GAP.match(text, run.end)
        position = gap.end() if gap else run.end
    if not (run.calls or is_bare):
        raise Malformed("it is in no form that is known")
    return run


def _taken(run: _Run, text: str, request: Request) -> Reading:
    if any_is_copied(run.markups, request):
        return Reading()
    reading = Reading(text[: run.start])
    repairers = {tool.name: TypeRepairer(tool.schema) for tool in request.tools}
    try:
        for written in run.calls:
            _add_call(written, request, repairers, reading)
    except Malformed as error:
        return Reading(mistake=Mistake(str(error), text[run.start :]))
    return reading


def _add_call(written: WrittenCall, request: Request, repairers: dict[str, TypeRepairer], reading: Reading) -> None:
    name = tool_meant(written.name, repairers)
    if name is None:
        raise Malformed(f"there is no tool named {written.name}")
    if (choice := request.tool_choice) and choice.names and name not in choice.names:
        raise Malformed(f"only {' or '.join(choice.names)} may be called now")
    if written.is_tagged:
        _check_tags(written, repairers[name])
    arguments, changes = repairers[name].repaired(written.arguments)
    reading.calls.append(ToolCall("", name, dumps_text(arguments)))
    if written.was_loose:
        reading.repairs.append(f"the arguments of {name} were not quite JSON")
    if name != written.name:
        reading.repairs.append(f"the tool's name from {written.name!r} to {name}")
    if changes:
        reading.repairs.append(f"in the call of {name}, by its schema: {changes}")


def _check_tags(written: WrittenCall, repairer: TypeRepairer) -> None:
    """Tags that name no argument of the tool may be the rest of the value before them."""
    properties = properties_of(repairer.schema)
    if not properties or repairer.schema.get("additionalProperties") or "patternProperties" in repairer.schema:
        return
    for key in list(written.arguments)[1:]:
        if key not in properties and not same_but_for_spelling(key, properties):
            raise Malformed(f"the tool has no argument named {key}")
