"""The part of a variant that changes how an agent is started, and what its user should hear before that."""

from collections.abc import Iterable, Iterator

from proxy.agents import AGENTS
from proxy.agents.agent import Agent
from proxy.agents.editing import never_edited
from proxy.app import Service
from proxy.base.errors import SettingsError
from proxy.base.variant import Variant
from proxy.runner.commands import position_of
from proxy.runner.endpoint import takes_logins


def check_agent_names(variant: Variant, labels: Iterable[str] = ()) -> None:
    """Refuse a table for an unknown agent, once the config's are declared. `labels` name a study's own commands."""
    known = list(dict.fromkeys([*AGENTS, *labels]))
    if unknown := variant.by_agent.keys() - set(known):
        raise SettingsError(f"variant {variant.name}: agents.{min(unknown)}: is none of {', '.join(known)}")


def variant_env(variant: Variant | None, agent: Agent | None, label: str | None = None) -> dict[str, str]:
    return variant.env_for(_table_name(variant, agent, label)) if variant else {}


def with_args(command: list[str], variant: Variant | None, agent: Agent | None, label: str | None = None) -> list[str]:
    """Add a variant's arguments after the command's own options, so that they win, and before any `--`."""
    if variant is None:
        return command
    if label is None:  # a study has checked them, with all its labels
        check_agent_names(variant)
    args = variant.args_for(_table_name(variant, agent, label))
    position = position_of(agent, command) if agent else None
    if args and agent and position is None and not agent.table:
        why = f"`args` cannot reach {agent.title} when another command starts it"
        raise SettingsError(f"variant {variant.name}: {why}; run the agent itself, or put them in that command")
    start = position or 0
    end = command.index("--", start) if "--" in command[start:] else len(command)
    return [*command[:end], *args, *command[end:]]


def _table_name(variant: Variant, agent: Agent | None, label: str | None) -> str | None:
    """A table for the command's label comes before one for its agent."""
    return label if label in variant.by_agent or agent is None else agent.name


def keys_left_out(variant: Variant | None, *, starts_agent: bool) -> Iterator[str]:
    """Warnings about the keys of a variant that this command cannot apply."""
    if variant is None:
        return
    if variant.files:
        yield f"variant {variant.name}: `files` is not applied, since only a study has a working folder of its own"
    if not (variant.has_launch_changes or variant.files or variant.edits.labels):
        yield f"variant {variant.name}: its file has no changes in it"
    if variant.has_launch_changes and not starts_agent:
        yield f"variant {variant.name}: `env` and `args` are not applied, since shimtap does not start the agent here"


def edits_in_doubt(service: Service, agent: Agent | None = None) -> Iterator[str]:
    """Why the edits may not reach a model. Whether an agent has a login shows only in its first request."""
    variant, player = service.settings.variant, service.player
    if not (variant and variant.edits.labels):
        return
    if takes_logins(service, agent) and (agent is None or agent.login_recipe):
        warning = never_edited(agent, variant.edits)
        yield f"variant {variant.name}: its edits are made only if the agent uses an API key, since {warning}"
    recorded = player.recorded_variant if player else None
    if player and player.recorded_session and (recorded is None or recorded.digest != variant.digest):
        what = "the recording was not made with it as it is now, so replayed replies do not show what it does"
        yield f"variant {variant.name}: {what}. `shimtap whatif` works that out"
