"""`shimtap study check`: whether each task fails untouched, and passes with its reference answer."""

from collections.abc import Iterator
from dataclasses import dataclass

from proxy.runner.study.plan import Plan
from proxy.runner.study.rehearsal import Rehearsal, Rehearsed
from proxy.runner.study.tasks.task import Task
from proxy.runner.study.workers.errands import Workers


@dataclass(frozen=True, slots=True)
class Soundness:
    task: str
    fails_untouched: bool | None  # None where it could not be checked
    passes_solved: bool | None  # None also if it has no reference answer
    fault: str  # empty for a task that is sound, as far as that can be seen


def soundness_of_tasks(plan: Plan, workers: Workers, jobs: int | None) -> Iterator[Soundness]:
    tasks = plan.tasks.values()
    orders = [
        Rehearsal(plan.only(task.name), is_solved)
        for task in tasks
        for is_solved in ((False, True) if task.has_solution else (False,))
    ]
    results = workers.results(orders, jobs)
    for task in tasks:
        untouched = next(results)
        solved = next(results) if task.has_solution else None
        was_checked = task.has_check and not untouched.error
        yield Soundness(
            task=task.name,
            fails_untouched=not untouched.passed if was_checked and untouched.has_verdict else None,
            passes_solved=solved.passed if was_checked and solved else None,
            fault=_fault(task, untouched, solved),
        )


def _fault(task: Task, untouched: Rehearsed, solved: Rehearsed | None) -> str:
    if untouched.error:
        return untouched.error
    if not task.has_check:
        return "it has no check, so every run that exits with 0 passes"
    if untouched.passed and not task.asks_for_no_change:
        return "it passes untouched"
    if solved and not solved.passed:
        why = solved.error or (f"the check {solved.doubt}" if solved.doubt else solved.last_words)
        return f"its reference answer fails: {why}"
    if not untouched.has_verdict:
        return f"untouched, the check {untouched.doubt}"
    return ""
