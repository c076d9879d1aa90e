"""What one run sent to its model, as digests that can be compared with another run's. `applied.py` compares them.

Only what cannot depend on the model's own choices is taken: the first main request, and each tool result together with
all the actions that led to it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from xxhash import xxh3_64_hexdigest

from proxy.agents.steady import steady_text
from proxy.agents.volatile import Masker, split_system
from proxy.base.errors import DamagedBody
from proxy.base.records import upstream_request
from proxy.base.variant_outline import Outline, line_digests
from proxy.reports.analysis.session.actions import action
from proxy.reports.analysis.timeline import Step, Timeline
from proxy.store.archive import Archive
from shims.jsonio import Malformed, dumps, dumps_text, loads_bounded
from shims.request.edits.edits import matched

RESULTS = "results"  # begins the topic of each result

_PATH = re.compile(r"(?<![\w.-])[\w.-]*(?:/[\w.@+-]+)+")
_MARGIN = re.compile(r"^\W+")  # a tree of files is drawn anew when it gains one
_WITH_A_DIGIT = re.compile(r"(?<!\w)[^\W\d]*\d\w*")
_NO_SETTING = re.compile(r"metadata|^user|^system$|^instructions$|^input$|(_id|_key|identifier)$")
_FIRST_RESULTS = 20  # runs that agree for longer are rare


@dataclass
class Sent:
    edits: list[str] = field(default_factory=list)  # the labels of those that a call which reached the upstream has
    marks: dict[str, set[str]] = field(default_factory=dict)  # by topic: a digest of each line, tool or setting
    naming: set[str] = field(default_factory=set)  # those of them that name one of the variant's files
    file_lines: set[str] = field(default_factory=set)  # those of the lines sought that it sent


def read_sent(archive: Archive, timeline: Timeline, own: Outline, study: Collection[Outline]) -> Sent:
    """`own` is the outline of the run's variant. A baseline is searched for every variant of its `study`."""
    steps = [step for step in timeline.model_steps if step.thread and _reached_upstream(step)]
    if not steps:
        return Sent()
    sent = Sent(matched(own.edits, (note for step in steps for note in step.detail.notes)))
    if not any(outline.changes_the_agent for outline in study):
        return sent
    names = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, own.names))})(?![\w-])")
    for topic, texts in [*_opening(archive, steps[0]).items(), *_results(steps)]:
        sent.marks[topic] = set()
        for text in filter(None, texts):
            mark = _digest(_PATH.sub("<path>", _MARGIN.sub("", text)))
            sent.marks[topic].add(mark)
            if own.names and names.search(text):
                sent.naming.add(mark)
    if lines_sought := {line for outline in study for line in outline.lines}:
        sent.file_lines = {line for text in _texts(steps) for line in line_digests(text) if line in lines_sought}
    return sent


def _reached_upstream(step: Step) -> bool:
    return any(attempt.status for attempt in step.detail.attempts)


def _opening(archive: Archive, step: Step) -> dict[str, list[str]]:
    def lines(texts: Iterable[str]) -> list[str]:
        return [line.strip() for text in texts for line in steady_text(step.call.agent, text).splitlines()]

    system: list[str] = []
    context: list[str] = []
    for text in step.preamble.system:
        own, injected = split_system(step.call.agent, text)
        system.append(own)
        context += injected
    context += [turn.message.text for turn in step.turns]
    tools = [" ".join(lines([tool.name, tool.description, dumps_text(tool.schema)])) for tool in step.preamble.tools]
    found = {"system_prompt": lines(system), "context": lines(context), "tools": tools}
    with suppress(DamagedBody, Malformed):
        # From the upstream's request, since shimtap may have overruled or dropped what the agent asked for.
        if body := archive.body(step.call, upstream_request(len(step.detail.attempts) - 1)):
            found["settings"] = [_digest(each) for each in (step.call.model, *_settings(loads_bounded(body)))]
    return found


def _settings(node: object, path: str = "") -> Iterator[str]:
    """All that is in no list, as messages and tools are."""
    if isinstance(node, dict):
        for key, value in node.items():
            if not _NO_SETTING.search(key):
                yield from _settings(value, f"{path}.{key}")
    elif not isinstance(node, list):
        yield f"{path}={node}"


def _results(steps: list[Step]) -> Iterator[tuple[str, list[str]]]:
    """Figures in a result are left out, since they are often times, sizes and ids."""
    agent = steps[0].call.agent
    masker = Masker(agent)
    history = _digest([turn.text.own for turn in steps[0].turns if turn.message.role == "user"])
    for use in [use for step in steps for use in step.uses][:_FIRST_RESULTS]:
        history = _digest([history, action(agent, use.call)])
        if use.result:
            yield f"{RESULTS} {history}", [" ".join(_WITH_A_DIGIT.sub("0", masker.result(use.result.text)).split())]


def _texts(steps: list[Step]) -> Iterator[str]:
    """All that the model did not write itself."""
    for preamble in {step.preamble for step in steps}:
        yield from preamble.system
        yield from (tool.description for tool in preamble.tools)
    for turn in {turn for step in steps for turn in step.turns if turn.message.role != "assistant"}:
        yield turn.message.text
        yield from (result.text for result in turn.message.results)


def _digest(value: object) -> str:
    return xxh3_64_hexdigest(dumps(value))[:12]
