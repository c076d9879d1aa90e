"""What a variant did, as a sentence and as a chart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from proxy.base.wording import counted, listed, percent
from proxy.reports.analysis.study.applied import DIFFERENCES, EDITS, FILE_TEXT
from proxy.reports.analysis.study.cells import MEASURE
from proxy.reports.analysis.study.effects import PASSES, Change, Effect
from proxy.reports.analysis.study.report import StudyReport
from proxy.reports.rendering.shapes import Tone
from proxy.reports.rendering.study.words import agent_label

_EVIDENCE = {
    EDITS: "an edit that matched",
    FILE_TEXT: "the text of its files",
    "system_prompt": "system prompt",
    "context": "context",
    "tools": "tools",
    "settings": "request settings",
    "results": "results of the same tool calls",
}
_CHARTED = ("input_tokens", "output_tokens", "model_calls", "wall_ms")
_LESS_AND_MORE = {"cost": ("cheaper", "more expensive"), "total_tokens": ("fewer tokens", "more tokens")}
_TEXT_WIDTH = 41


class _Percents(NamedTuple):
    change: float
    interval: tuple[float, float] | None


@dataclass
class ChartRow:
    """Places are from 0 to 1, on an axis from -100% to +100%."""

    label: str
    text: str
    low: float
    change: float
    high: float
    tone: Tone | None  # None within the noise


def finding(report: StudyReport, effect: Effect) -> str:
    return f"{subject(report, effect)}: {account(effect)}"


def subject(report: StudyReport, effect: Effect) -> str:
    if len({(each.agent, each.model) for each in report.effects}) == 1:
        return effect.variant
    return f"{effect.variant}, for {agent_label(report, effect.agent, effect.model)}"


def account(effect: Effect) -> str:
    if not effect.applied:
        return _why_no_effect(effect)
    if effect.changes[PASSES].change is None:
        return "the baseline has no scored run of the same tasks yet, so there is no effect to report."
    text = f"{_spending(effect)}; {_passes(effect.changes[PASSES])}."
    if effect.applied < effect.runs:
        text += f" It is seen to have reached the model in {effect.applied} of {effect.runs} runs; all of them count."
    if list(effect.evidence) == [EDITS] and len(effect.looked_for) > 1:
        text += " Only its edits are seen, and not its files, env or args."
    if effect.unmatched:
        text += f" Nothing matched {listed(effect.unmatched)}."
    return text


def method(report: StudyReport) -> list[str]:
    """No sentence if no effect is given."""
    given = [effect for effect in report.effects if effect.applied]
    if not given:
        return []
    confidence = "at 95%"
    if len(given) > 1:
        confidence = f"at {given[0].confidence:.1%}, so that those of the {len(given)} effects hold together at 95%"
    return [f"An effect is the mean change from the baseline, paired by task, with its interval {confidence}."]


def chart(effect: Effect) -> list[ChartRow]:
    return list(_chart_rows(effect))


def text_chart(effect: Effect) -> list[str]:
    def column(place: float) -> int:
        return round(place * (_TEXT_WIDTH - 1))

    def line(row: ChartRow) -> str:
        cells = ["─" if column(row.low) <= at <= column(row.high) else " " for at in range(_TEXT_WIDTH)]
        middle = column(0.5)
        cells[middle] = "┼" if cells[middle] == "─" else "│"
        cells[column(row.change)] = "●"
        return f"{row.label:<13} {''.join(cells)}  {row.text}"

    return [line(row) for row in chart(effect)]


def _why_no_effect(effect: Effect) -> str:
    if not effect.runs:
        return "none of its runs has been scored yet."
    if effect.pruned:
        return "no effect is given, since sessions were pruned and no run that is left shows that it reached the model."
    if not effect.looked_for:
        return "never applied, since it changes nothing, so no effect is given."
    sought = [_EVIDENCE[kind] for kind in effect.looked_for if kind not in DIFFERENCES]
    if compared := [_EVIDENCE[kind] for kind in effect.looked_for if kind in DIFFERENCES]:
        sought.append(f"a difference from the baseline in the {', '.join(compared[:-1])} or {compared[-1]}")
    runs = counted(effect.runs, "run")
    search = f"The calls of its {runs} were searched for {', and for '.join(sought)}."
    return f"never applied, so no effect is given. {search}"


def _spending(effect: Effect) -> str:
    change = effect.changes[effect.spending]
    percents = _in_percent(change, of=change.baseline)
    if percents is None:
        return "what it does to spending is not known"
    noun = "cost is" if effect.spending == "cost" else "tokens are"
    if percents.interval == (0, 0) or (percents.interval is None and not percents.change):
        return f"{noun} unchanged"
    less, more = _LESS_AND_MORE[effect.spending]
    amount = f"{_size(percents.change)}% {less if percents.change < 0 else more}"
    if percents.interval is None:
        return f"{amount}, which may be noise, since one task without repeats gives no interval"
    low, high = percents.interval
    if not change.is_beyond_noise:
        return f"{noun} within the noise ({_signed(low)} to {_signed(high)}%)"
    if _signed(low) == _signed(high):
        return f"{amount} (with hardly any noise)"
    return f"{amount} ({' to '.join(map(_size, sorted(percents.interval, key=abs)))}%)"


def _passes(change: Change) -> str:
    before = change.baseline or 0
    after = before + (change.change or 0)
    if not change.is_beyond_noise:
        return f"passes are within the noise ({percent(after)} against {percent(before)})"
    return f"passes {'fell' if after < before else 'rose'} from {percent(before)} to {percent(after)}"


def _chart_rows(effect: Effect) -> Iterator[ChartRow]:
    for key in (effect.spending, *_CHARTED):
        change = effect.changes[key]
        if percents := _in_percent(change, of=change.baseline):
            yield _chart_row(MEASURE[key].label, percents, "%", _tone(change, good=-1))
    if points := _in_percent(effect.changes[PASSES], of=1):
        yield _chart_row(PASSES, points, " points", _tone(effect.changes[PASSES], good=1))


def _chart_row(label: str, percents: _Percents, unit: str, tone: Tone | None) -> ChartRow:
    text = _signed(percents.change) + unit
    low, high = percents.interval or (percents.change, percents.change)
    if _signed(low) != _signed(high):
        text += f" ({_signed(low)} to {_signed(high)})"
    start, middle, end = (min(each / 200 + 0.5, 1) for each in (low, percents.change, high))
    return ChartRow(label, text, start, middle, end, tone)


def _tone(change: Change, *, good: int) -> Tone | None:
    if not change.is_beyond_noise:
        return None
    return "good" if (change.change or 0) * good > 0 else "bad"


def _in_percent(change: Change, *, of: float | None) -> _Percents | None:
    """Nothing can fall by more than all of it."""
    if change.change is None or not of:
        return None
    if change.low is None or change.high is None:
        return _Percents(100 * change.change / of, None)
    return _Percents(100 * change.change / of, (max(100 * change.low / of, -100), 100 * change.high / of))


def _size(percents: float) -> str:
    """A change that is small but real must not read as none."""
    size = abs(percents)
    return f"{size:,.0f}" if size >= 1 or size < 0.0001 else f"{size:.1g}"


def _signed(percents: float) -> str:
    if not percents:
        return "0"
    return ("+" if percents > 0 else "-") + _size(percents)
