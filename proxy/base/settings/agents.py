"""The table by which the config declares an agent. docs/reference/agents.md describes each key."""

import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from proxy.base.settings.values import Pattern
from proxy.base.table_values import Variable, listed, words

PLACEHOLDER = re.compile(r"(?<!\$)\{([\w-]+)}")
_OTHER_SYNTAX = re.compile(r"\$\{(\w+)}|\{\{ *(\w+) *}}")
_LONGEST_FILE_NAME = 255  # bytes


def _with_placeholders(*known: str) -> AfterValidator:
    def check(text: str) -> str:
        for found in _OTHER_SYNTAX.finditer(text):
            if (name := found[1] or found[2]) in known:
                raise ValueError(f"write {{{name}}}, not {found[0]}")
        for name in PLACEHOLDER.findall(text):
            if name not in known:
                raise ValueError(f"{{{name}}} is none of {', '.join(f'{{{each}}}' for each in known)}")
        if "\0" in text:
            raise ValueError("may not hold a NUL")
        return text

    return AfterValidator(check)


def _takes_a_prompt(command: list[str]) -> list[str]:
    if not any("{prompt}" in word for word in command[1:]):
        raise ValueError("must be a command that says where the prompt goes, with {prompt}")
    return command


def _inside_its_folder(name: str) -> str:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    if path.anchor or ".." in path.parts or not path.parts or name.startswith("~"):
        raise ValueError("must be a path inside {dir}, such as settings/provider.json")
    if "\0" in name or any(len(part.encode()) > _LONGEST_FILE_NAME for part in path.parts):
        raise ValueError("is too long for a file's name, or holds a NUL")
    return name


def _not_a_table(content: object) -> object:
    if isinstance(content, dict):  # TOML makes one of each dot in a bare key
        raise ValueError('must be text; quote a name that has a dot, as in files."settings.json"')
    return content


def _apart(files: dict[str, str]) -> dict[str, str]:
    paths = set(map(PurePosixPath, files))
    if folders := paths & {folder for path in paths for folder in path.parents}:
        raise ValueError(f"{min(folders)} is both a file and a folder")
    return files


def _needs_text(pattern: str) -> str:
    if re.match(pattern, ""):
        raise ValueError(f"'{pattern}' matches where there is no text, and so everywhere")
    return pattern


def _has_a_group(pattern: str) -> str:
    if not re.compile(pattern).groups:
        raise ValueError("needs a group, in parentheses, round the folder's path")
    return pattern


_Template = Annotated[str, _with_placeholders("url", "key", "model", "window", "dir")]
_FileName = Annotated[str, AfterValidator(_inside_its_folder)]
_FileContent = Annotated[_Template, BeforeValidator(_not_a_table)]
_HeadlessWord = Annotated[str, _with_placeholders("prompt", "model")]
_Sign = Annotated[Pattern, AfterValidator(_needs_text)]
_Signs = Annotated[list[_Sign], BeforeValidator(listed)]


class AgentTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    headless: Annotated[list[_HeadlessWord], BeforeValidator(words), AfterValidator(_takes_a_prompt)] = []
    env: dict[Variable, _Template] = {}
    args: Annotated[list[_Template], BeforeValidator(words)] = []
    files: Annotated[dict[_FileName, _FileContent], AfterValidator(_apart)] = {}
    version: Annotated[list[str], BeforeValidator(words)] = []

    user_agent: _Sign | None = None
    system_prompt: _Sign | None = None
    injected: _Signs = []
    injected_in_system: _Signs = []
    volatile: _Signs = []
    folder: Annotated[Pattern, AfterValidator(_has_a_group)] | None = None
