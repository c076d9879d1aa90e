"""What an agent's launcher is asked, and what it answers."""

import shutil
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from proxy.base.errors import SettingsError
from proxy.base.own_server import url_through
from proxy.base.settings.values import is_url

PLACEHOLDER_KEY = "shimtap"
NAME_AN_UPSTREAM = "Pass --upstream URL to use a model server in its place, or --upstream offline to use none"
_LONGEST_REPLY = 32_000
_LARGEST_RESULT = 12_500  # agents cut a tool's output at about 50 kB


class CannotRecord(SettingsError):
    """No upstream is named, and the agent's own server is unknown or cannot be tapped."""

    def __init__(self, why: str, other_way: str = "") -> None:
        super().__init__(". ".join(filter(None, (why, other_way and f"{other_way} to record it", NAME_AN_UPSTREAM))))


class GoesRound(SettingsError):
    """The agent's calls would miss the proxy, whatever the upstream."""

    def __init__(self, cause: str, cure: str = "Leave it out") -> None:
        super().__init__(f"{cause} would take the agent's calls round the proxy. {cure}, or run it without shimtap")


@dataclass(frozen=True, slots=True)
class Window:
    """A model's context window, and the margins that an agent should keep in it. All are in tokens."""

    tokens: int
    output_cap: int | None = None

    @property
    def reply(self) -> int:
        """The room to keep for a reply, which some servers count against the window."""
        return min(self.output_cap or _LONGEST_REPLY, _LONGEST_REPLY, self.tokens // 8)

    @property
    def prompt(self) -> int:
        """The longest request that leaves that room."""
        return self.tokens - self.reply

    @property
    def compact_at(self) -> int:
        """The threshold for an agent that estimates a request before it sends it. An estimate needs a margin."""
        return self.prompt - self.tokens // 16

    @property
    def compact_early_at(self) -> int:
        """The threshold for an agent that goes by the last reply's usage, and so overlooks one tool result."""
        return self.compact_at - min(_LARGEST_RESULT, self.tokens // 4)


@dataclass(frozen=True, slots=True)
class Recorded:
    """The first main call of a recording that is being replayed. It shows how the agent was set up then."""

    model: str | None
    body: bytes


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """The proxy, as an agent is told of it."""

    base_url: str  # with no /v1
    key: str | None = None  # to use in place of the agent's login; None leaves the login alone
    model: str | None = None
    window: Window | None = None
    # The dialects whose requests are answered as by their own vendor: untranslated, and by the model that they name.
    vendor_dialects: frozenset[str] = frozenset()
    patience_ms: int | None = None  # how long the proxy waits for a named upstream, which may be a slow one
    recorded: Recorded | None = None
    forwards_login: bool = False  # to a named upstream
    signing_key: str = field(default="", repr=False)

    @property
    def taps(self) -> bool:
        """Whether calls go where the agent would have sent them, since no upstream or recording is named."""
        return not (self.key or self.forwards_login)

    def through(self, url: str, where: str) -> str:
        """What to give the agent in place of a base URL of its own, which it has from `where`."""
        if url.startswith(self.base_url):
            return url
        if is_url(url.strip()):
            return url_through(self.base_url, url.strip(), self.signing_key)
        if self.taps:
            raise CannotRecord(f"{where} is not an http:// or https:// URL")
        return self.base_url

    def some_model(self, asked: str | None = None) -> str:
        """A model's name, for an agent that will not start without one. `asked` is what the user gave the agent."""
        recorded = self.recorded.model if self.recorded else None
        return self.model or recorded or asked or "default"


@dataclass(frozen=True, slots=True)
class Wiring:
    """What `shimtap run` asks of an agent's launcher."""

    endpoint: Endpoint
    command: list[str]  # begins with the agent's program
    environ: Mapping[str, str]
    scratch: Path  # an empty folder that lasts as long as the run
    folder: Path = field(default_factory=Path.cwd)  # the agent starts in it
    starter: tuple[str, ...] = ()  # the words before the command, such as npx

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    def unless_set(self, variables: Mapping[str, object]) -> dict[str, str]:
        """The variables, less any that the user has set."""
        return {name: str(value) for name, value in variables.items() if not self.environ.get(name)}

    def write(self, name: str, content: str | bytes) -> str:
        """Put a file into the scratch folder, and return its path."""
        file = self.scratch / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(file)

    def refuse(self, *names: str, with_a_value: Collection[str] = ()) -> None:
        """Stop at an option or a subcommand with which the agent works somewhere else."""
        options = [word.partition("=")[0] for word in options_of(self.command) if word.startswith("-")]
        for word in (subcommand_of(self.command, with_a_value), *options):
            if word in names:
                raise GoesRound(f"`{word}`")


@dataclass(frozen=True, slots=True)
class OwnFolder:
    """Where an agent keeps the user's settings, instructions and conversations."""

    default: str  # under the home
    variable: str | None = None  # moves it
    settings: str = "settings.json"
    opt_outs: tuple[str, ...] = ()  # the dotted keys in the settings by which a user refuses telemetry
    other_variables: tuple[str, ...] = ()  # these too lead to files or settings of the user's

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable, *self.other_variables) if self.variable else self.other_variables

    def find(self, environ: Mapping[str, str]) -> Path:
        if self.variable and (moved := environ.get(self.variable)):
            return Path(moved).expanduser()
        return Path(environ.get("HOME") or Path.home(), self.default)


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    environ: dict[str, str] = field(default_factory=dict)  # on top of the user's
    warning: str = ""
    may_save_our_url: tuple[Path, ...] = ()  # files of the user's, which get their own URL back after the run


def output_of(command: list[str], environ: Mapping[str, str]) -> str:
    """What a short command prints. Nothing if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        program = shutil.which(command[0], path=environ.get("PATH")) or command[0]
        done = subprocess.run(
            [program, *command[1:]], env=environ, input=b"", capture_output=True, timeout=120, check=True
        )
        return (done.stdout or done.stderr).decode(errors="replace")
    return ""


def model_option(model: str | None) -> list[str]:
    return ["--model", model] if model else []


def option_values(command: list[str], *names: str) -> tuple[list[str], list[str]]:
    """Take an option out of a command line: the rest of the line, and each value that the option is given."""
    rest, values = [], []
    options = options_of(command)
    words = iter(options)
    for word in words:
        name, equals, value = word.partition("=")
        if name in names and equals:
            values.append(value)
        elif word in names:
            values.append(next(words, ""))
        elif word[:2] in names:  # a short option with its value attached
            values.append(word[2:])
        else:
            rest.append(word)
    return [*rest, *command[len(options) :]], values


def option_value(command: list[str], *names: str) -> tuple[list[str], str | None]:
    """Like `option_values`, for an option whose last value counts."""
    rest, values = option_values(command, *names)
    return rest, values[-1] if values else None


def with_options(command: list[str], *options: str) -> list[str]:
    """The command with these after its own options."""
    end = len(options_of(command))
    return [*command[:end], *options, *command[end:]]


def subcommand_of(command: list[str], with_a_value: Collection[str]) -> str | None:
    """The first word that is neither an option nor the value of one of these options."""
    words = iter(options_of(command)[1:])
    for word in words:
        if word in with_a_value:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return None


def options_of(command: list[str]) -> list[str]:
    """The words of a command line that can be options."""
    return command[: command.index("--")] if "--" in command else command
