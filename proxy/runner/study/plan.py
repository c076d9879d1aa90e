"""What a study is to do: which runs, and in which order."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from proxy.base.settings import Settings
from proxy.base.variant import Variant
from proxy.runner.sandbox.walls import Walls
from proxy.runner.study.agent_spec import AgentSpec
from proxy.runner.study.tasks.task import Task
from proxy.store.studies import Slot

USUAL_TIMEOUT_S = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    settings: Settings
    tasks: dict[str, Task]
    name: str = ""
    agents: dict[str, AgentSpec] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)  # an empty name leaves the choice to the agent
    variants: dict[str, Variant] = field(default_factory=dict)  # the unchanged agent runs too
    repeat: int = 1
    timeout_s: float | None = None  # None leaves it to each task
    walls: Walls | None = None
    hidden: tuple[Path, ...] = ()  # the tasks and their surroundings, which no sandbox may show
    wrap: list[str] = field(default_factory=list)
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def has_fresh_home(self) -> bool:
        """Whether agents get an empty home. One that needs its login keeps the user's."""
        return self.settings.upstream is not None and not self.settings.forward_login

    def timeout_for(self, task: Task) -> float:
        return self.timeout_s or task.timeout_s or USUAL_TIMEOUT_S

    def only(self, task: str | None = None, variant: str = "") -> Self:
        """As much of the plan as one order needs."""
        tasks = {task: self.tasks[task]} if task else {}
        return replace(self, tasks=tasks, variants={variant: self.variants[variant]} if variant else {})

    def slots(self) -> list[Slot]:
        """The runs in order: a whole round before any repeat, and each contender first in its turn."""
        slots = []
        variants = ("", *self.variants)
        contenders = [(agent, model, each) for model in self.models for agent in self.agents for each in variants]
        for repeat in range(self.repeat):
            for position, task in enumerate(self.tasks):
                first = (repeat + position) % len(contenders)
                turned = contenders[first:] + contenders[:first]
                slots += [Slot(task, agent, model, repeat + 1, variant) for agent, model, variant in turned]
        return slots
