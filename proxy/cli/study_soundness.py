"""What `study check` prints."""

from collections.abc import Iterable
from dataclasses import asdict

from proxy.base.terminal import WHOLE_LINE, one_line
from proxy.base.wording import counted
from proxy.cli.output import print_json
from proxy.runner.study.plan import Plan
from proxy.runner.study.soundness import Soundness


def print_soundness(plan: Plan, results: Iterable[Soundness], as_json: bool) -> bool:
    """A line for each task as soon as it is known. Returns whether all are sound."""
    width, seen = max(map(len, plan.tasks)), []
    for result in results:
        seen.append(result)
        if not as_json:
            print(f"{result.task:<{width}}  {one_line(_in_words(result), WHOLE_LINE)}", flush=True)
    if as_json:
        print_json([asdict(result) for result in seen])
    else:
        print(_summary(plan, seen))
    return not any(result.fault for result in seen)


def _in_words(result: Soundness) -> str:
    if result.fault:
        return f"FAULT: {result.fault}"
    untouched = "fails untouched" if result.fails_untouched else "asks for no change"
    solved = "passes with its reference answer" if result.passes_solved else "has no reference answer to try"
    return f"{untouched}, and {solved}"


def _summary(plan: Plan, results: list[Soundness]) -> str:
    faulty = sum(bool(result.fault) for result in results)
    untried = sum(not result.fault and result.passes_solved is None for result in results)
    counts = {"sound": len(results) - faulty - untried, "with no reference answer": untried, "faulty": faulty}
    where = f"in {plan.walls.kind}" if plan.walls else "with no sandbox"
    shown = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return f"{counted(len(results), 'task')}, checked {where}: {shown}"
