"""What holds for every trim."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from shims.model import Message, Request, Text, ToolCall, ToolResult
from shims.notes import Notes
from shims.request.steps.trim import plan_trim

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
loops = st.lists(st.lists(st.integers(0, 3000), min_size=1, max_size=3), min_size=1, max_size=20)
budgets = st.integers(250, 3500)


def requests_of(loop):
    """The request of each turn of a tool loop whose results have these sizes."""
    request = Request("m", ["system " * 100], [Message("user", [Text("task " * 100)])])
    for turn, sizes in enumerate(loop):
        calls = [ToolCall(f"c{turn}_{n}", "read", "{}") for n in range(len(sizes))]
        results = [
            Message("user", [ToolResult(call.id, [Text("x" * size)])]) for call, size in zip(calls, sizes, strict=True)
        ]
        request = replace(request, messages=[*request.messages, Message("assistant", calls), *results])
        yield request


@quick
@given(loops, budgets)
def test_only_older_results_change_and_they_stay_paired(loop, budget):
    *_, request = requests_of(loop)
    trimmed = plan_trim(request, budget)(request, Notes())
    assert replace(trimmed, messages=[]) == replace(request, messages=[])
    assert trimmed.messages[-len(loop[-1]) :] == request.messages[-len(loop[-1]) :]
    for before, after in zip(request.messages, trimmed.messages, strict=True):
        assert [result.call_id for result in before.results] == [result.call_id for result in after.results]
        assert before == after or "removed to fit" in after.results[0].text


@quick
@given(loops, budgets)
def test_it_fits_if_anything_can_make_it_and_what_is_trimmed_stays_trimmed(loop, budget):
    before = frozenset()
    for request in requests_of(loop):
        trim, utmost, untrimmed = (plan_trim(request, each) for each in (budget, 0, 10**9))
        assert trim.tokens <= budget or trim.results == utmost.results
        assert before <= trim.results and (untrimmed.tokens > budget or not trim.results)
        before = trim.results


def test_most_turns_keep_the_prefix_of_the_turn_before():
    trims = [plan_trim(request, 12_000).results for request in requests_of([[4000]] * 100)]
    assert 5 <= len(set(trims)) <= 12
