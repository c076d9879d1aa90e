"""The first order of a study: whether a machine has what the runs need, and which agents and sandbox it has."""

import sys
from dataclasses import dataclass, field

from proxy.base.errors import SettingsError
from proxy.base.pricing import price_of
from proxy.relay.upstreams.routing import Upstreams
from proxy.runner.child import locate
from proxy.runner.sandbox import chosen
from proxy.runner.sandbox.walls import Walls
from proxy.runner.study.installs import Install
from proxy.runner.study.order import Order, Site
from proxy.runner.study.plan import Plan
from proxy.runner.study.tasks import BUILT_IN


@dataclass(frozen=True, slots=True)
class Machine:
    """What a survey found. The runs of two machines can be compared if these are equal."""

    walls: Walls | None
    digests: dict[str, str]  # of each agent's command and scripts
    versions: dict[str, str | None]
    installs: dict[str, Install] = field(compare=False)


@dataclass(frozen=True)
class Survey(Order[Machine]):
    programs: tuple[str, ...]
    needs_image: bool
    needs_prices: bool

    @classmethod
    def of(cls, plan: Plan, *, needs_prices: bool = False) -> "Survey":
        tasks = plan.tasks.values()
        programs = plan.wrap[:1] + ["python3"] * any(task.folder.parent == BUILT_IN for task in tasks)
        return cls(plan.only(), tuple(programs), any(task.image for task in tasks), needs_prices)

    def carry_out(self, site: Site) -> Machine:
        plan = self.plan
        if plan.agents:
            self._check_upstream()
        for program in self.programs:
            locate(program)
        walls = plan.walls and chosen(plan.walls, needs_image=self.needs_image)
        is_in_an_image = walls is not None and sys.platform != "linux"  # which brings its own copy of a known agent
        installs = {
            name: Install() if is_in_an_image and not spec.command else spec.install()
            for name, spec in plan.agents.items()
        }
        digests = {name: spec.digest_with_scripts() for name, spec in plan.agents.items()}
        return Machine(walls, digests, {name: install.version for name, install in installs.items()}, installs)

    def _check_upstream(self) -> None:
        settings = self.plan.settings
        upstream = Upstreams(settings).default
        if not self.needs_prices or (upstream and (upstream.offline or upstream.profile.reports_cost)):
            return
        for model in filter(None, self.plan.models):
            if price_of(model, upstream.name if upstream else None, settings) is None:
                raise SettingsError(f"--max-total-cost: no price is known for '{model}'; give one under [prices]")
