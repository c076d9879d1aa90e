"""How one call's request differs from the one before it."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from proxy.analysis.prompts.diff import Changes, changes
from proxy.analysis.prompts.text import PromptText, prompt_tools
from proxy.analysis.session.cache import message_text
from proxy.analysis.session.report import Said, said_in
from proxy.analysis.text_diff import Row, diff_rows
from proxy.analysis.timeline import Step, Timeline, shared_length
from proxy.analysis.timeline.contents import Preamble, Turn


@dataclass
class Rewrite:
    message: int  # counted from 1, in the previous request
    rows: list[Row]


@dataclass
class CallChanges:
    previous: int | None  # the call before it in its thread, or else with its purpose
    kept: int  # leading messages that are the same
    settings: list[Row]
    prompt: Changes
    rewritten: list[Rewrite]
    added: list[Said]


def call_changes(timeline: Timeline, step: Step) -> CallChanges:
    alike = [other for other in timeline.steps[: step.number - 1] if other.call.purpose == step.call.purpose]
    before = step.previous if step.thread else next(reversed(alike), None)
    if not before:
        return CallChanges(None, 0, [], Changes([], []), [], _said(step.turns))
    kept = shared_length(before, step)
    old, new = before.turns[kept:], step.turns[kept:]
    rewritten, added = [], []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        # At the end, only as many messages as went away can have replaced them; the rest are new.
        cut = min(new_start + end - start, new_end) if new_end == len(new) else new_end
        if tag != "equal":
            if rows := diff_rows(_text(old[start:end]), _text(new[new_start:cut])):
                rewritten.append(Rewrite(kept + start + 1, rows))
            added += _said(new[cut:new_end])
    prompt = changes(_prompt(before.preamble), _prompt(step.preamble))
    return CallChanges(before.number, kept, diff_rows(_settings(before), _settings(step)), prompt, rewritten, added)


def _said(turns: list[Turn]) -> list[Said]:
    return [said for turn in turns for said in said_in(turn)]


def _text(turns: list[Turn]) -> str:
    return "\n".join(f"[{turn.message.role}]\n{message_text(turn.message)}" for turn in turns)


def _prompt(preamble: Preamble) -> PromptText:
    return PromptText(preamble.system, [], prompt_tools(preamble.tools), [])


def _settings(step: Step) -> str:
    settings = {"model": step.call.requested_model, **dict(sorted(step.detail.asked.items()))}
    return "\n".join(f"{name}: {value}" for name, value in settings.items())
