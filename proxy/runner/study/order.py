"""A piece of a study's work, which is carried out in a process of its own, here or on another machine."""

import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from proxy.agents.agent import Agent
from proxy.base.secrets.command import secrets_in_environment
from proxy.base.secrets.variant import secrets_in_variant
from proxy.relay.upstreams.routing import Upstreams
from proxy.runner.run import Job
from proxy.runner.sandbox import open_sandbox
from proxy.runner.sandbox.agent import private_paths
from proxy.runner.study.agent_spec import AgentSpec, filled, located
from proxy.runner.study.plan import Plan
from proxy.runner.study.tasks.task import Task
from proxy.runner.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Site:
    """The folders and the stop signal that an order is given. The folders are removed afterwards."""

    space: Workspace
    scratch: Path  # a folder that is no part of the workspace
    stopped: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Order(ABC, Generic[T]):
    plan: Plan  # with no task or variant but the one that the order is about

    @abstractmethod
    def carry_out(self, site: Site) -> T:
        """Raises `ShimtapError` for a fault of the setup."""

    @property
    def task(self) -> Task:
        [task] = self.plan.tasks.values()
        return task

    def enter(self, site: Site, agent: Agent | None = None) -> Workspace:
        """Move into the task's working folder, and open its sandbox."""
        plan, task, space = self.plan, self.task, site.space
        space.secrets = [*secrets_in_environment(os.environ)]
        space.secrets += [secret for variant in plan.variants.values() for secret in secrets_in_variant(variant)]
        if plan.agents:
            space.secrets += Upstreams(plan.settings).secrets
        space.work = space.root / task.work_name
        space.work.mkdir(parents=True, exist_ok=True)
        os.chdir(space.work)
        if walls := task.walls_for(plan.walls):
            walls = replace(walls, hidden=(*walls.hidden, *plan.hidden, *private_paths(plan.settings), site.scratch))
            space.sandbox = open_sandbox(walls, task.image, agent)
        return space

    def enter_with(self, site: Site, spec: AgentSpec) -> Job:
        """Enter for an agent, and return its job, which has no command yet."""
        wrap = located(self.plan.wrap)
        space = self.enter(site, spec.agent)
        home = space.home if self.plan.has_fresh_home else None
        return Job([], wrap=filled(wrap, folder=space.work, root=space.root), home=home, space=space)
