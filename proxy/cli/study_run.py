"""`study run` and `study check`: from their options to a plan."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from proxy.base.errors import SettingsError
from proxy.cli import options
from proxy.cli.run import tags_of
from proxy.cli.sandbox import AllowNetwork, AllowRead, Kind, Sandbox, walls_from

if TYPE_CHECKING:
    from proxy.base.variant import Variant
    from proxy.runner.study.tasks.task import Task

_TASKS = typer.Argument(
    metavar="[TASKS]...", help="Tasks, or folders of tasks. Default: the built-in ones.", show_default=False
)
_AGENT = "gemini, claude, codex, opencode, ..., or LABEL='COMMAND {prompt}'. Repeatable."
_VARIANT = "A TOML file of changes to the agents, to compare with the unchanged ones. Repeatable."
_WRAP = "Start each agent inside a sandbox of your own. {root} is the folder that it must be able to write to."
_Jobs = Annotated[int | None, options.option("N", "Runs at a time. Default: 1, or a cluster's threads.")]
_Cluster = Annotated[str | None, options.option("ADDRESS", "Make the runs on the workers of this Dask scheduler.")]
_Timeout = Annotated[float | None, options.option("SECONDS", "For each run. Default: the task's own limit, or 600.")]


def run(
    context: typer.Context,
    name: Annotated[str, options.option("NAME", "The study's name. One that exists is gone on with.", "--name")],
    agent: Annotated[list[str], options.option("NAME", _AGENT)],
    tasks: Annotated[list[Path] | None, _TASKS] = None,
    models: Annotated[list[str] | None, options.option("NAME", "A model to try. Repeatable.", "--model")] = None,
    variants: Annotated[list[Path] | None, options.option("FILE", _VARIANT, "--variant")] = None,
    repeat: Annotated[int, options.option("N", "Runs of each task by each agent and model. Default: 1.")] = 1,
    jobs: _Jobs = None,
    cluster: _Cluster = None,
    timeout: _Timeout = None,
    sandbox: Sandbox = None,
    allow_network: AllowNetwork = False,
    allow_read: AllowRead = None,
    wrap: Annotated[str | None, options.option("COMMAND", _WRAP)] = None,
    tag: Annotated[list[str] | None, options.option("NAME=VALUE", "Label every session. Repeatable.")] = None,
    yes: Annotated[bool, options.option("", "Do not ask before starting.", "--yes", "-y")] = False,
    upstream: options.Upstream = None,
    upstream_dialect: options.UpstreamDialect = None,
    profile: options.Profile = None,
    forward_login: options.ForwardLogin = None,
    decoding: options.Decoding = None,
    context_window: options.ContextWindow = None,
    on_overflow: options.OnOverflow = None,
    repair: options.Repair = None,
    tool_calls: options.ToolCalls = None,
    max_calls: options.MaxCalls = None,
    max_tokens: options.MaxTokens = None,
    max_cost: options.MaxCost = None,
    max_total_cost: Annotated[float | None, options.option("USD", "Stop the study once it has cost this much.")] = None,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Make the runs of a study that have not been made yet."""
    from proxy.cli.study_start import Manner, conduct
    from proxy.runner.study.agent_spec import agent_specs, checked_name, command_of
    from proxy.runner.study.plan import Plan
    from proxy.runner.study.scheduler import Limits
    from proxy.runner.study.tasks import hiding_places, load_tasks

    settings = options.settings_from(context)
    _check_above_zero({"--repeat": repeat, "--jobs": jobs, "--timeout": timeout})
    if max_total_cost is not None and not 0 <= max_total_cost < math.inf:
        raise SettingsError("--max-total-cost: must be 0 or more")
    loaded = load_tasks(tasks or [])
    plan = Plan(
        name=checked_name(name, "--name:"),
        tasks={task.name: task for task in loaded},
        agents=agent_specs(agent),
        models=list(dict.fromkeys(model.strip() for model in models or [settings.model or ""])),
        variants=_variants_in(variants or [], settings.variant),
        repeat=repeat,
        timeout_s=timeout,
        walls=walls_from(sandbox or (None if wrap else _usual_kind(loaded)), allow_network, allow_read, config),
        hidden=hiding_places(tasks or [], loaded),
        wrap=[] if wrap is None else command_of("--wrap", wrap),
        tags=tags_of(tag or []),
        settings=settings.model_copy(update={"variant": None}),
    )
    manner = Manner(
        command=["shimtap", *sys.argv[1:]],
        cluster=cluster,
        asks=not yes,
        offers_sandbox=not (yes or sandbox or wrap or plan.walls) and plan.has_fresh_home,
        names_store=db is not None,
    )
    raise typer.Exit(conduct(plan, Limits(jobs, max_total_cost), manner))


def check(
    context: typer.Context,
    tasks: Annotated[list[Path] | None, _TASKS] = None,
    jobs: _Jobs = None,
    cluster: _Cluster = None,
    timeout: _Timeout = None,
    sandbox: Sandbox = None,
    allow_network: AllowNetwork = False,
    allow_read: AllowRead = None,
    as_json: options.AsJson = False,
    config: options.Config = None,
) -> None:
    """Show, with no model, that each task fails untouched and passes with its reference answer."""
    from proxy.cli.study_soundness import print_soundness
    from proxy.runner.study.checks import check_plan
    from proxy.runner.study.plan import Plan
    from proxy.runner.study.soundness import soundness_of_tasks
    from proxy.runner.study.survey import Survey
    from proxy.runner.study.tasks import hiding_places, load_tasks
    from proxy.runner.study.workers import workers_at

    _check_above_zero({"--jobs": jobs, "--timeout": timeout})
    loaded = load_tasks(tasks or [])
    plan = Plan(
        tasks={task.name: task for task in loaded},
        timeout_s=timeout,
        walls=walls_from(sandbox or _usual_kind(loaded), allow_network, allow_read, config),
        hidden=hiding_places(tasks or [], loaded),
        settings=options.settings_from(context),
    )
    check_plan(plan)
    with workers_at(cluster) as workers:
        plan = replace(plan, walls=workers.ask_each_machine(Survey.of(plan)).walls)
        all_are_sound = print_soundness(plan, soundness_of_tasks(plan, workers, jobs), as_json)
    raise typer.Exit(0 if all_are_sound else 1)


def _check_above_zero(values: dict[str, float | None]) -> None:
    for flag, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise SettingsError(f"{flag}: must be a number above 0")


def _usual_kind(tasks: "list[Task]") -> Kind | None:
    return Kind.auto if any(task.is_walled_by_default for task in tasks) else None


def _variants_in(files: list[Path], configured: "Variant | None") -> "dict[str, Variant]":
    from proxy.base.variant import load_variant

    if configured and not files:
        return {configured.name: configured}
    variants: dict[str, Variant] = {}
    for variant in map(load_variant, files):
        if variants.setdefault(variant.name, variant) != variant:
            raise SettingsError(f"--variant: two files are named {variant.name}, and a variant is known by its name")
    return variants
