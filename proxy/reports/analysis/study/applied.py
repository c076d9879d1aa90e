"""Whether a variant is seen to have reached the model. When in doubt, it is not.

An edit leaves a note. `files`, `env` and `args` act on the agent, so they show only as a difference from what the
baseline's runs of the same task sent: something that none of them has, or the lack of something that all of them have.

Two kinds of difference are no evidence. Text that changes by itself from run to run never comes twice, so a difference
must show in two runs, unless each side has only one. And an agent that lists its folder names a new file without having
read it, so what names one of the variant's files counts for nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from proxy.base.variant_outline import Outline
from proxy.reports.analysis.study.sent import RESULTS, Sent

EDITS, FILE_TEXT = "edits", "file_text"
DIFFERENCES = ("system_prompt", "context", "tools", "settings", RESULTS)

Runs = list[tuple[str, Sent]]  # each with its task


def looked_for(outline: Outline) -> list[str]:
    """The kinds of evidence that this variant can leave."""
    kinds = [EDITS] if outline.edits else []
    if outline.lines:
        kinds.append(FILE_TEXT)
    if outline.changes_the_agent:
        kinds += DIFFERENCES
    return kinds


def evidence_in(runs: Runs, baseline: Runs, outline: Outline) -> list[list[str]]:
    """For each run of one agent, model and variant, the kinds of evidence that it holds."""
    sought = looked_for(outline)
    ours, theirs = _Side(runs), _Side(baseline)

    def found(task: str, sent: Sent) -> Iterator[str]:
        if sent.edits:
            yield EDITS
        if task not in theirs.file_lines:
            return
        if sent.file_lines.intersection(outline.lines) - theirs.file_lines[task]:
            yield FILE_TEXT
        if not sent.edits:  # which would explain a difference
            yield from (topic.split()[0] for topic in sent.marks if _differs(task, topic, sent, ours, theirs))

    each = [set(found(task, sent)) for task, sent in runs]
    return [[kind for kind in sought if kind in kinds] for kinds in each]


class _Side:
    """What the runs of a variant, or those of its baseline, sent between them."""

    def __init__(self, runs: Runs) -> None:
        self.runs = Counter(topic for _, sent in runs for topic in sent.marks)
        self.holders: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by topic: the runs that have each mark
        self.in_any: dict[tuple[str, str], set[str]] = {}  # by task and topic
        self.in_all: dict[tuple[str, str], set[str]] = {}
        self.file_lines: dict[str, set[str]] = {}  # by task, for those on which a call reached the upstream
        for task, sent in runs:
            for topic, marks in sent.marks.items():
                self.holders[topic].update(marks)
                self.in_any.setdefault((task, topic), set()).update(marks)
                self.in_all.setdefault((task, topic), set(marks)).intersection_update(marks)
            if sent.marks:
                self.file_lines.setdefault(task, set()).update(sent.file_lines)


def _differs(task: str, topic: str, sent: Sent, ours: _Side, theirs: _Side) -> bool:
    if (task, topic) not in theirs.in_any:
        return False
    added = sent.marks[topic] - theirs.in_any[task, topic]
    lacking = theirs.in_all[task, topic] - sent.marks[topic]
    if added & sent.naming:  # a list of files has changed, and what is lacking may be its earlier form
        added, lacking = added - sent.naming, set()
    needed = 1 if ours.runs[topic] == theirs.runs[topic] == 1 else 2
    holders = [*(ours.holders[topic][mark] for mark in added), *(theirs.holders[topic][mark] for mark in lacking)]
    return max(holders, default=0) >= needed
