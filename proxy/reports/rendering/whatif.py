"""What `whatif` says, in a terminal and on its page."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import chop_cells, set_cell_size

from proxy.base.asked_again import Side
from proxy.base.terminal import one_line, printable
from proxy.base.wording import UNKNOWN, counted, dollars, duration, listed, number, p_value, percent, some_of
from proxy.reports.analysis.session.actions import argument_texts
from proxy.reports.analysis.study.inference import LEVEL
from proxy.reports.analysis.whatif.answers import Answer, AskedAgain, AskedTurn, Totals
from proxy.reports.analysis.whatif.projection import Projection, Spending
from proxy.reports.rendering import costs
from proxy.reports.rendering.shapes import Line, Table, TableRow

_LINES_OF_AN_ANSWER = 12
_NARROWEST_COLUMN = 24
_ACTION_WIDTH = 44
_GUTTER = " | "


def projection_sentence(projection: Projection) -> str:
    recorded, changed = projection.recorded, projection.changed
    variant, left_out = projection.variant, projection.not_projected
    projected = f"{variant} but for its {listed(left_out)}" if left_out else variant
    start = f"With {projected}, {projection.session} would have"
    if not (recorded.input_tokens and changed.input_tokens):
        return f"No model call of {projection.session} used any tokens, so there is nothing to project."
    if recorded == changed and left_out:
        return f"Only a real run shows what {variant} does, since its {listed(left_out)} cannot be projected."
    if recorded == changed:
        return f"{start} sent the same input."
    tokens = f"sent {_change(recorded.input_tokens, changed.input_tokens, 'fewer')} input tokens"
    before, after = recorded.pricing.dollars, changed.pricing.dollars
    if not before or after is None:
        return f"{start} {tokens}."
    amounts = f"{costs.marked(changed.pricing)} in place of {costs.marked(recorded.pricing)}"
    return f"{start} {tokens}, and cost {_change(before, after, 'less')}: {amounts}."


def _change(before: float, after: float, less: str) -> str:
    share = abs(after / before - 1)
    amount = "under 1%" if share < 0.005 else f"about {percent(share)}"
    return f"{amount} {less if after <= before else 'more'}"


def projection_table(projection: Projection) -> Table:
    def row(label: str, figure: Callable[[Spending], int | None]) -> TableRow:
        before, after = figure(projection.recorded), figure(projection.changed)
        change = None if before is None or after is None else after - before
        return TableRow([label, number(before), number(after), f"{change:+,}" if change else number(change)])

    before, after = projection.recorded.pricing, projection.changed.pricing
    cost = f"cost as {projection.priced_as}" if projection.priced_as else "cost"
    rows = [
        row("input tokens", lambda side: side.input_tokens),
        row("cached tokens", lambda side: side.cached_tokens),
        row("cache write tokens", lambda side: side.cache_write_tokens),
        row("output tokens", lambda side: side.output_tokens),
    ]
    known = [each for each in rows if not each.is_blank]
    cost_row = TableRow([cost, costs.marked(before), costs.marked(after), _cost_change(before.dollars, after.dollars)])
    return Table.of_figures(["", "recorded", "changed (est.)", "change"], [*known, cost_row])


def _cost_change(before: float | None, after: float | None) -> str:
    if before is None or after is None:
        return UNKNOWN
    if after < before:
        return f"-{dollars(before - after)}"
    return f"+{dollars(after - before)}" if after > before else dollars(0)


@dataclass
class ExpectedCost:
    """What it should cost to ask one model again."""

    side: Side
    model: str
    upstream: str
    turns: int
    input_tokens: int
    output_tokens: int
    cost: float | None = None  # with the recorded share of cached input
    uncached_cost: float | None = None
    relative: str | None = None  # the model whose price stands in


def expected_cost_line(expected: ExpectedCost) -> str:
    role = "As the control, ask" if expected.side == "control" else "Ask"
    tokens = f"about {number(expected.input_tokens)} input and {number(expected.output_tokens)} output tokens"
    if expected.cost is None:
        cost = "The cost is unknown, since that model has no price; [prices] can give one."
    elif not expected.uncached_cost:
        cost = "The cost is counted as nothing."
    elif dollars(expected.cost) == dollars(expected.uncached_cost):
        cost = f"That will cost about {dollars(expected.cost)}."
    else:
        cost = f"That will cost about {dollars(expected.cost)}, or {dollars(expected.uncached_cost)} with no cache."
    if expected.relative:
        cost += f" The price is that of {expected.relative}."
    return f"{role} {expected.model} at {expected.upstream} for {counted(expected.turns, 'turn')}: {tokens}. {cost}"


def verdict(report: AskedAgain) -> str:
    changed, agreement = report.changed, report.agreement
    if not changed.answered:
        return "No turn was answered."
    who = some_of(changed.models) + (f" with {report.variant}" if report.variant else "")
    if agreement is None:
        return (
            f"{who} took the recorded action on {_share(changed.same_action, changed.answered)}. "
            "A model also differs from itself, and only --control shows by how much."
        )
    took = f"{who} took the recorded action on {_share(agreement.changed, agreement.turns)}"
    control = f"the unchanged model on {agreement.control:,} ({percent(agreement.control / agreement.turns)})"
    if agreement.changed == agreement.control:
        return f"{took}, and so did the unchanged model."
    noise = "within the noise of so few turns" if agreement.p_value > LEVEL else "more than noise"
    return f"{took}, and {control}. The difference is {noise} ({p_value(agreement.p_value)})."


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {counted(whole, 'turn')} ({percent(part / whole)})"


def sides(report: AskedAgain) -> dict[str, Totals]:
    found = {"recorded": report.recorded, "changed": report.changed, "control": report.control}
    return {name: totals for name, totals in found.items() if totals}


def answers(turn: AskedTurn) -> dict[str, Answer]:
    found = {"recorded": turn.recorded, "changed": turn, "control": turn.control}
    return {name: answer for name, answer in found.items() if answer}


def likeness(answer: Answer | None) -> str:
    if answer is None:
        return UNKNOWN
    if answer.same_action is None:
        return "no answer"
    if answer.same_action:
        return "same"
    return "other arguments" if answer.same_tools else "differs"


def totals_table(report: AskedAgain) -> Table:
    def row(label: str, cell: Callable[[Totals], str]) -> TableRow:
        return TableRow([label, *map(cell, sides(report).values())])

    def of_answered(count: Callable[[Totals], int]) -> Callable[[Totals], str]:
        return lambda side: UNKNOWN if side is report.recorded else f"{count(side):,} of {side.answered:,}"

    rows = [
        row("model", lambda side: some_of(side.models, 2) or UNKNOWN),
        row("same action", of_answered(lambda side: side.same_action)),
        row("same tools", of_answered(lambda side: side.same_tools)),
        row("input tokens", lambda side: number(side.input_tokens)),
        row("cached tokens", lambda side: number(side.cached_tokens)),
        row("output tokens", lambda side: number(side.output_tokens)),
        row("cost", lambda side: costs.marked(side.pricing)),
        row("model time", lambda side: duration(side.total_ms)),
    ]
    return Table.of_figures(["", *sides(report)], rows)


def cost_notes(report: AskedAgain) -> list[str]:
    return costs.legend([side.pricing for side in sides(report).values()])


def turn_table(report: AskedAgain) -> Table:
    """The figures are the changed side's."""
    headings = ["turn", "recorded action", *list(sides(report))[1:]]
    rows = []
    for turn in report.turns:
        verdicts = [likeness(turn), likeness(turn.control)] if report.control else [likeness(turn)]
        figures = [number(turn.input_tokens), number(turn.output_tokens), duration(turn.total_ms)]
        rows.append(TableRow([str(turn.turn), one_line(turn.recorded.action, _ACTION_WIDTH), *verdicts, *figures]))
    return Table([*headings, "input", "output", "time"], rows, range(len(headings), len(headings) + 3))


def differing_lines(report: AskedAgain, width: int) -> Iterator[Line]:
    """Each answered turn on which a side did otherwise, with a column for each side."""
    for turn in report.turns:
        if not turn.differs or turn.error:
            continue
        shown = answers(turn)
        room = max((width + len(_GUTTER)) // len(shown) - len(_GUTTER), _NARROWEST_COLUMN)
        columns = [[name, *_column(answer, room)] for name, answer in shown.items()]
        yield "", ""
        yield "bold", f"Turn {turn.turn} (call {turn.call})"
        for position, cells in enumerate(zip_longest(*columns, fillvalue="")):
            yield "" if position else "dim", _GUTTER.join(set_cell_size(cell, room) for cell in cells).rstrip()


def _column(answer: Answer, room: int) -> list[str]:
    """Tool calls come first, since they are what is compared."""
    texts = [answer.error] if answer.error else []
    for call in answer.tool_calls:
        texts += [call.name, *(f"  {name}: {value}" for name, value in argument_texts(call.arguments))]
    if not texts:
        texts = [answer.text.strip() or answer.action]
    lines = printable("\n".join(texts)[: 2 * room * _LINES_OF_AN_ANSWER].expandtabs(2)).split("\n")
    wrapped = [piece for line in lines for row in textwrap.wrap(line, room) for piece in chop_cells(row, room)]
    if len(wrapped) > _LINES_OF_AN_ANSWER:
        return [*wrapped[: _LINES_OF_AN_ANSWER - 1], "..."]
    return wrapped
