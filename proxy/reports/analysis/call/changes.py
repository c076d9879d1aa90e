"""How one call's request differs from the one before it."""

from collections.abc import Iterator
from dataclasses import dataclass

from proxy.base.diff import changes_between
from proxy.base.errors import DamagedBody
from proxy.reports.analysis.call.declared import read_declared
from proxy.reports.analysis.prompts.diff import Changes, changes
from proxy.reports.analysis.prompts.text import PromptText, prompt_text
from proxy.reports.analysis.session.added_text import AddedText, added_in
from proxy.reports.analysis.text_diff import Row, diff_rows, message_text
from proxy.reports.analysis.timeline import Step, Timeline, shared_length
from proxy.reports.analysis.timeline.contents import Turn
from proxy.reports.analysis.timeline.news import start_of_echo
from proxy.store.archive import Archive
from shims.jsonio import dumps_text
from shims.model import Json


@dataclass
class Rewrite:
    message: int  # counted from 1, in the previous request
    rows: list[Row]


@dataclass
class CallChanges:
    previous: int | None  # the call before it in its thread, or else with its purpose
    kept: int  # leading messages that are the same
    settings: list[Row]  # the model, and every field but the prompt and the messages, by the client's name for it
    prompt: Changes
    rewritten: list[Rewrite]
    added: list[AddedText]
    damage: str | None = None  # why the two cannot be compared


def call_changes(archive: Archive, timeline: Timeline, step: Step) -> CallChanges:
    before = _predecessor(timeline, step)
    if not before:
        return CallChanges(None, 0, [], Changes(), [], _said(step.turns))
    try:
        old_settings, old_prompt = _head(archive, before)
        new_settings, new_prompt = _head(archive, step)
    except DamagedBody as error:
        return CallChanges(before.number, 0, [], Changes(), [], [], damage=str(error))
    echo = start_of_echo(step)
    edited = step.turns[:echo]  # what follows is new, even where it equals an old message
    kept = min(shared_length(before, step), len(edited))
    found = CallChanges(
        previous=before.number,
        kept=kept,
        settings=diff_rows(old_settings, new_settings),
        prompt=changes(old_prompt, new_prompt),
        rewritten=[],
        added=[],
    )
    _compare_messages(found, before.turns[kept:], edited[kept:])
    found.added += _said(step.turns[len(edited) :])
    return found


def _predecessor(timeline: Timeline, step: Step) -> Step | None:
    if step.thread:
        return step.previous
    earlier = reversed(timeline.steps[: step.number - 1])
    return next((other for other in earlier if other.call.purpose == step.call.purpose), None)


def _head(archive: Archive, step: Step) -> tuple[str, PromptText]:
    """All of a request but its messages: its settings, one a line, and its prompt."""
    declared = read_declared(archive, step.call)
    settings = [f"model: {step.call.requested_model}", *_setting_lines(declared.settings)]
    return "\n".join(settings), prompt_text(step.preamble.system, [], declared.tools)


def _setting_lines(settings: Json, prefix: str = "") -> Iterator[str]:
    for name, value in sorted(settings.items()):
        if isinstance(value, dict) and value:
            yield from _setting_lines(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}: {dumps_text(value)}"


def _compare_messages(found: CallChanges, old: list[Turn], new: list[Turn]) -> None:
    for change in changes_between(old, new):
        gone, come = old[change.old.start : change.old.stop], new[change.new.start : change.new.stop]
        # At the end, only as many messages as went away can have replaced them; the rest are new.
        replacing = len(gone) if change.new.stop == len(new) else len(come)
        if rows := diff_rows(_text(gone), _text(come[:replacing])):
            found.rewritten.append(Rewrite(found.kept + change.old.start + 1, rows))
        found.added += _said(come[replacing:])


def _said(turns: list[Turn]) -> list[AddedText]:
    return [added for turn in turns for added in added_in(turn)]


def _text(turns: list[Turn]) -> str:
    return "\n".join(f"[{turn.message.role}]\n{message_text(turn.message)}" for turn in turns)
