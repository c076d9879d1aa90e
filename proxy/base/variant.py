"""A variant: one TOML file of changes to an agent. docs/reference/variants.md describes each key."""

import difflib
import hashlib
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from proxy.base.errors import SettingsError
from proxy.base.table_values import AgentName, Variable, listed, words
from proxy.base.text_files import read_text
from shims.request.edits.edits import Edits, Replacement

BASELINE = "baseline"  # what a study calls the unchanged agent
SMALLEST_RESULT = 50  # tokens: the marker, and a few words on each side of it

_NAME = re.compile(r"\w[\w .+-]{0,59}")
_DIGEST_LENGTH = 16


@dataclass(frozen=True, slots=True)
class LaunchChanges:
    env: dict[str, str] = field(default_factory=dict)
    args: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    """A variant holds all that its edits need, so it can be sent to a process that has none of its files."""

    name: str
    text: str = field(repr=False)  # of the file. `env` may hold a credential, so it is never stored as it is
    digest: str  # of the text, the system prompt and all that is in `files`
    edits: Edits = field(default_factory=Edits)
    files: Path | None = None  # a folder, by its absolute path
    for_all: LaunchChanges = field(default_factory=LaunchChanges, repr=False)
    by_agent: dict[str, LaunchChanges] = field(default_factory=dict, repr=False)

    @property
    def has_launch_changes(self) -> bool:
        return any(each.env or each.args for each in (self.for_all, *self.by_agent.values()))

    def env_for(self, agent: str | None) -> dict[str, str]:
        return self.for_all.env | self._own(agent).env

    def args_for(self, agent: str | None) -> list[str]:
        return [*self.for_all.args, *self._own(agent).args]

    def _own(self, agent: str | None) -> LaunchChanges:
        return self.by_agent.get(agent or "", LaunchChanges())


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("may not hold a NUL")
    return text


def _not_for_each_agent(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("for one agent, write `env` and `args` in a table such as [agents.claude]")
    return value


_Word = Annotated[str, AfterValidator(_without_nul), BeforeValidator(_not_for_each_agent)]
_Filled = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _ReplaceTable(_Table):
    old: _Filled
    new: str


class _LaunchTable(_Table):
    env: dict[Variable, _Word] = {}
    args: Annotated[list[_Word], BeforeValidator(words), BeforeValidator(_not_for_each_agent)] = []

    def changes(self) -> LaunchChanges:
        return LaunchChanges(self.env, tuple(self.args))


class _VariantTable(_LaunchTable):
    drop_tools: Annotated[list[_Filled], BeforeValidator(listed)] = []
    system_prompt: _Filled | None = None
    append_system: str = ""
    replace: list[_ReplaceTable] = []
    max_result_tokens: int | None = Field(default=None, ge=SMALLEST_RESULT)
    files: _Filled | None = None
    agents: dict[AgentName, _LaunchTable] = {}


def load_variant(path: Path | str) -> Variant:
    """Raises `SettingsError`, with the file's name and the key that is at fault."""
    path = Path(path).expanduser()
    return parse_variant(read_text(path), path)


def parse_variant(text: str, path: Path) -> Variant:
    """The variant that this text would be if it were saved at `path`."""
    name = _name_of(path)
    table = _table_in(text, path)
    prompt = _system_prompt(path, table.system_prompt) if table.system_prompt else None
    files = _folder(path, table.files) if table.files else None
    edits = Edits(
        drop_tools=tuple(dict.fromkeys(table.drop_tools)),
        system_prompt=prompt,
        append_system=table.append_system if table.append_system.strip() else "",
        replace=tuple(Replacement(each.old, each.new) for each in table.replace),
        max_result_tokens=table.max_result_tokens,
    )
    contents = [text, prompt, _listing(path, files) if files else None]
    return Variant(
        name=name,
        text=text,
        digest=hashlib.sha256(ascii(contents).encode()).hexdigest()[:_DIGEST_LENGTH],
        edits=edits,
        files=files,
        for_all=table.changes(),
        by_agent={agent: each.changes() for agent, each in table.agents.items()},
    )


def _name_of(path: Path) -> str:
    if path.stem.lower() == BASELINE:
        raise SettingsError(f"{path}: '{BASELINE}' is the name of the unchanged agent; rename the file")
    if not _NAME.fullmatch(path.stem):
        rule = "up to 60 letters, digits, spaces, dots, dashes and underscores"
        raise SettingsError(f"{path}: a variant is named by its file, so that name must be {rule}")
    return path.stem


def _table_in(text: str, path: Path) -> _VariantTable:
    try:
        return _VariantTable.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as error:
        problems = error.errors()  # a misspelt key is also a missing one, and the misspelling says more
        problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
        place = [str(part + 1) if isinstance(part, int) else part for part in problem["loc"] if part != "[key]"]
        raise SettingsError(f"{path}: {'.'.join(place)}: {_explained(dict(problem), place)}") from None


def _explained(problem: dict[str, Any], place: list[str]) -> str:
    if problem["type"] == "extra_forbidden":
        return _no_such_key(place)
    plainer = {
        "string_type": "must be text, in quotes",
        "string_too_short": "may not be empty",
        "list_type": "must be a list, in square brackets",
        "int_type": "must be a whole number, without quotes",
        "dict_type": "must be a table",
        "model_type": "must be a table",
        "missing": "is missing",
    }
    message: str = problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return plainer.get(problem["type"], message)


def _no_such_key(place: list[str]) -> str:
    key, is_nested = place[-1], len(place) > 1
    if is_nested and key in _VariantTable.model_fields:
        return "does not belong in this table; move it above the file's first [table]"
    tables: dict[str, type[_Table]] = {"replace": _ReplaceTable, "agents": _LaunchTable}
    known = list(tables.get(place[0], _VariantTable).model_fields)
    if close := difflib.get_close_matches(key, known, 1):
        return f"no such key; did you mean {close[0]}?"
    return f"no such key; there are {', '.join(known)}"


def _beside(path: Path, name: str) -> Path:
    return path.parent / os.path.expanduser(name)


def _system_prompt(path: Path, name: str) -> str:
    file = _beside(path, name)
    try:
        prompt = read_text(file)
    except SettingsError as error:
        raise SettingsError(f"{path}: system_prompt: must name a file of text: {error}") from None
    if not prompt.strip():
        raise SettingsError(f"{path}: system_prompt: {file} is empty")
    return prompt


def _folder(path: Path, name: str) -> Path:
    folder = _beside(path, name)
    if not os.path.isdir(folder):
        raise SettingsError(f"{path}: files: {folder} is not a folder")
    return folder.resolve()


def _listing(path: Path, folder: Path) -> list[tuple[str, str]]:
    try:
        return [(file.relative_to(folder).as_posix(), _content(file)) for file in sorted(folder.rglob("*"))]
    except OSError as error:
        raise SettingsError(f"{path}: files: cannot read {error.filename}: {error.strerror}") from None


def _content(file: Path) -> str:
    """What a copy of it would keep."""
    if file.is_symlink():
        return f"link to {file.readlink()}"
    if not file.is_file():
        return "folder"
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256").hexdigest()
    return f"{digest} executable" if file.stat().st_mode & 0o100 else digest
