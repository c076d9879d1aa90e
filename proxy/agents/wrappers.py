"""Programs that start the command after their own words, such as `timeout 60` or `npx -y`."""

import re
from dataclasses import dataclass
from pathlib import PurePath

PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "uvx")
ASSIGNMENT = re.compile(r"(\w+)=(?!=)(.*)", re.DOTALL)
_EXECUTABLE = re.compile(r"\.(?:exe|cmd|bat|js)$")  # with any other ending it is a script of the user's
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|deno|ruby|perl|(?:ba|z)?sh")


@dataclass(frozen=True, slots=True)
class _Wrapper:
    with_a_value: str = ""  # a pattern for its options that take the next word
    operand: str = ""  # a pattern for its other words, apart from options


_NODE_OPTIONS = "-p|--package|--prefix|--registry"
_PYTHON_OPTIONS = (
    "-p|--python|-w|--with|--with-editable|--with-requirements|--from|--spec|--package|--project|--directory"
    "|--extra|--group|--env-file|-i|--index|--index-url|--pip-args"
)
_WRAPPERS = {
    "env": _Wrapper("-u|--unset|-C|--chdir", ASSIGNMENT.pattern),
    "timeout": _Wrapper("-k|--kill-after|-s|--signal", r"[\d.]+[smhd]?"),
    "nice": _Wrapper("-n|--adjustment"),
    "time": _Wrapper("-f|--format|-o|--output"),
    "nohup": _Wrapper(),
    "npx": _Wrapper(_NODE_OPTIONS),
    "bunx": _Wrapper(_NODE_OPTIONS),
    "pnpx": _Wrapper(_NODE_OPTIONS),
    "pnpm": _Wrapper(_NODE_OPTIONS, "dlx|exec"),
    "uvx": _Wrapper(_PYTHON_OPTIONS),
    "uv": _Wrapper(_PYTHON_OPTIONS, "tool|run"),
    "pipx": _Wrapper(_PYTHON_OPTIONS, "run"),
}


def program_name(word: str) -> str:
    return _EXECUTABLE.sub("", PurePath(word).name.lower())


def starts_others(word: str) -> bool:
    name = program_name(word)
    return name in _WRAPPERS or bool(_INTERPRETER.fullmatch(name))


def program_positions(command: list[str], *, through_interpreters: bool = False) -> list[int]:
    """Which words name a program: each wrapper, and last the one that they start."""
    positions = []
    position = 0
    while position < len(command):
        positions.append(position)
        name = program_name(command[position])
        wrapper = _WRAPPERS.get(name)
        if through_interpreters and _INTERPRETER.fullmatch(name):
            wrapper = _Wrapper(operand="run")
        if wrapper is None:
            break
        position = _after(wrapper, command, position + 1)
    return positions


def _after(wrapper: _Wrapper, command: list[str], position: int) -> int:
    while position < len(command):
        word = command[position]
        if re.fullmatch(wrapper.with_a_value, word):
            position += 2
        elif word == "-c":  # a script in one word follows, and what comes after that is not a command
            return len(command)
        elif word.startswith("-") or re.fullmatch(wrapper.operand, word, re.DOTALL):
            position += 1
        else:
            break
    return position
