"""What can be said of a plan without asking a worker."""

import sys
from collections.abc import Iterator

from proxy.agents.editing import never_edited
from proxy.base.errors import SettingsError
from proxy.base.wording import some_of
from proxy.runner.sandbox.agent import check_no_key_is_needed
from proxy.runner.study.plan import Plan
from proxy.runner.variant import check_agent_names, with_args


def check_plan(plan: Plan) -> None:
    if sys.platform == "win32":
        raise SettingsError("a study needs Linux or macOS; on Windows, run it in WSL")
    if plan.walls and plan.wrap:
        raise SettingsError("--wrap is a sandbox of your own, so it cannot go with --sandbox")
    _check_tasks(plan)
    if not plan.agents:
        return
    if plan.settings.replay:
        raise SettingsError("replay: a study makes new runs, so it cannot answer from a recording")
    if plan.walls:
        check_no_key_is_needed(plan.settings)
    for variant in plan.variants.values():
        check_agent_names(variant, plan.agents)
        for spec in plan.agents.values():
            with_args(list(spec.command) or [spec.name], variant, spec.agent, spec.name)


def doubts_about(plan: Plan) -> Iterator[str]:
    for spec in plan.agents.values():
        if any(plan.models) and not spec.is_told_its_model:
            yield (
                f"the command of '{spec.name}' has no {{model}}, so it is told no model. "
                "Its calls still go to the study's, but it prompts as it would for its own"
            )
        may_have_a_login = not plan.has_fresh_home and spec.agent and spec.agent.login_recipe
        for variant in plan.variants.values():
            if may_have_a_login and variant.edits.labels:
                why = never_edited(spec.agent, variant.edits)
                yield f"variant {variant.name}: its edits are made only if {spec.name} uses an API key, since {why}"


def _check_tasks(plan: Plan) -> None:
    refused: dict[str, list[str]] = {}
    for task in plan.tasks.values():
        try:
            task.walls_for(plan.walls)
        except SettingsError as why:
            refused.setdefault(str(why), []).append(task.name)
    if refused:
        raise SettingsError("; ".join(f"{some_of(names)}: {why}" for why, names in refused.items()))
