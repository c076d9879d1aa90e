"""An agent that the config declares, made into the same `Agent` as one that has a file of its own."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import PurePath

from proxy.agents import conventions, sdks
from proxy.agents.agent import Agent, AgentQuirks, config_folder, masks
from proxy.agents.blocks import Block
from proxy.agents.launching import CannotRecord, Launch, OwnFolder, Wiring, output_of
from proxy.agents.wrappers import program_positions, starts_others
from proxy.base.records import Purpose
from proxy.base.settings.agents import PLACEHOLDER, AgentTable
from proxy.base.settings.values import is_url
from shims.model import Request

_USUAL_WINDOW = 128_000
_FILES = "shimtap-files"
_TITLE = re.compile(r"title generator|\Agenerate\b.{0,40}\btitle", re.IGNORECASE)
_VERSION = re.compile(r"\d+(?:\.\d+)+(?:[-+][0-9A-Za-z.]*[0-9A-Za-z])?")


def agent_from(name: str, table: AgentTable) -> Agent:
    program, _ = _program_and_subcommands(table)
    return Agent(
        name=name,
        title=name,
        package=name,
        is_on_npm=False,
        other_names=(PurePath(program).name.lower(),) if program else (),
        table=table,
        user_agent=re.compile(table.user_agent) if table.user_agent else None,
        own_prompt=re.compile(table.system_prompt) if table.system_prompt else None,
        purpose=_purpose,
        quirks=_quirks(table),
        opening_tokens=0,
        own_folder=OwnFolder(""),
        headless=partial(_headless, table),
        launch=partial(_launch, name, table),
        recipe=None,
    )


def version_of(table: AgentTable, environ: Mapping[str, str]) -> str | None:
    output = output_of(table.version, environ) if table.version else ""
    found = _VERSION.search(output) or re.fullmatch(r"[A-Za-z0-9._+-]+", output.strip())
    return found[0][:40] if found else None


def _quirks(table: AgentTable) -> AgentQuirks:
    return AgentQuirks(
        core_tools=conventions.CORE_TOOLS,
        plan_tools=conventions.PLAN_TOOLS,
        delegating_tools=conventions.DELEGATING_TOOLS,
        injected=(*conventions.INJECTED, *(Block(pattern, "") for pattern in table.injected)),
        injected_in_system=tuple(Block(pattern, "") for pattern in table.injected_in_system),
        sections=(conventions.LISTED_SKILLS,),
        folder=re.compile(table.folder) if table.folder else conventions.FOLDER,
        volatile=masks(config_folder(_FILES), *((pattern, "<masked>") for pattern in table.volatile)),
    )


def _purpose(request: Request, headers: Mapping[str, str]) -> Purpose:
    wants_title = not request.tools and any(_TITLE.search(text[:300]) for text in request.system[:1])
    return "title" if wants_title else "main"


def _program_and_subcommands(table: AgentTable) -> tuple[str, list[str]]:
    """The program and the subcommands of the table's headless command."""
    position = max(program_positions(table.headless, through_interpreters=True), default=0)
    program, *words = table.headless[position:] or [""]
    if "{" in program or starts_others(program):  # as `sh -c` does
        return "", []
    return program, list(takewhile(str.isalpha, words))


def _filled(template: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values[found[1]], template)


def _headless(table: AgentTable, prompt: str, model: str | None) -> Launch:
    return Launch([_filled(word, {"prompt": prompt, "model": model or "default"}) for word in table.headless])


def _launch(name: str, table: AgentTable, wiring: Wiring) -> Launch:
    """The base URL holds the agent's name and version, so that its calls are known whatever they look like."""
    version = version_of(table, wiring.environ)
    marked = f"{wiring.endpoint.base_url}/as/{name}" + (f"@{version}" if version else "")
    endpoint = replace(wiring.endpoint, base_url=marked)
    (wiring.scratch / _FILES).mkdir()
    values = {
        "url": marked,
        "key": endpoint.key or "",
        "model": endpoint.some_model(),
        "window": str(endpoint.window.tokens if endpoint.window else _USUAL_WINDOW),
        "dir": str(wiring.scratch / _FILES),
    }
    unknown = set()  # a variable that needs one of these stays as the user has it
    if not endpoint.key:
        unknown.add("key")
    if not (endpoint.model or endpoint.recorded):
        unknown.add("model")
    if endpoint.taps:
        _check_tap(name, table, wiring, unknown)

    environ = sdks.launch(replace(wiring, endpoint=endpoint)).environ
    for variable, template in table.env.items():
        theirs = wiring.environ.get(variable, "")
        # With its own server in the URL, the proxy knows which server its further headers are meant for.
        names_its_server = template.startswith("{url}") and is_url(theirs.strip())
        if names_its_server or (endpoint.taps and "{url}" in template):
            environ[variable] = endpoint.through(theirs, variable)
        elif not (unknown.intersection(PLACEHOLDER.findall(template)) and (theirs or not endpoint.key)):
            environ[variable] = _filled(template, values)
    for file, template in table.files.items():
        wiring.write(f"{_FILES}/{file}", _filled(template, values))

    _, subcommands = _program_and_subcommands(table)
    after = 1 + len(subcommands) if wiring.command[1 : 1 + len(subcommands)] == subcommands else 1
    arguments = [_filled(word, values) for word in table.args]
    return Launch([*wiring.command[:after], *arguments, *wiring.command[after:]], environ)


def _check_tap(name: str, table: AgentTable, wiring: Wiring, unknown: set[str]) -> None:
    """Refuse a tap unless the user's value of a variable shows where the agent would have gone."""
    why = f"where {name} would send its calls cannot be told"
    needed = {each for template in (*table.args, *table.files.values()) for each in PLACEHOLDER.findall(template)}
    if needed & {"url", *unknown}:
        raise CannotRecord(why)
    for variable, template in table.env.items():
        if "{url}" in template and not wiring.environ.get(variable):
            raise CannotRecord(why, f"Set {variable}")
