"""What an agent's launcher is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shims.model import Json

PLACEHOLDER_KEY = "shimtap"
VIEW = "shimtap-view"  # the folder that an agent sees in place of its own, under an `Overlay`
_LONGEST_REPLY = 32_000
_LARGEST_RESULT = 12_500  # agents cut a tool's output at about 50 kB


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
        """For an agent that sizes a request before it sends it. That is an estimate, so it gets a margin."""
        return self.prompt - self.tokens // 16

    @property
    def compact_early_at(self) -> int:
        """For an agent that goes by the last reply's usage, and so sends one more tool result than it knows of."""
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

    def some_model(self, asked: str | None = None) -> str:
        """For an agent that will not start without a name. `asked` is the one that the user gave the agent itself."""
        recorded = self.recorded.model if self.recorded else None
        return self.model or recorded or asked or "default"


@dataclass(frozen=True, slots=True)
class Wiring:
    """What `shimtap run` asks of an agent's launcher."""

    endpoint: Endpoint
    command: list[str]  # begins with the agent's program
    environ: Mapping[str, str]
    scratch: Path  # an empty folder that lasts as long as the run

    def unless_set(self, variables: Mapping[str, object]) -> dict[str, str]:
        """Those of these variables that the user has not set."""
        return {name: str(value) for name, value in variables.items() if not self.environ.get(name)}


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
class Overlay:
    """For an agent that takes some settings only from its own folder: a view of that folder with ours added.

    What the agent saves there reaches the real folder, and our settings do not. Paths are relative to the folder.
    """

    variable: str  # tells the agent where its folder is
    folder: Path
    settings: Mapping[str, Json]  # JSON files that are saved back key by key, and what we add to each
    subfolders: tuple[str, ...] = ()  # made in the real folder first, so that the agent writes straight into them
    logins: tuple[str, ...] = ()  # linked even before they exist, so that we never have to copy one


@dataclass(frozen=True, slots=True)
class Launch:
    command: list[str]
    environ: dict[str, str] = field(default_factory=dict)  # on top of the user's
    warning: str = ""
    overlay: Overlay | None = None


def model_option(model: str | None) -> list[str]:
    return ["--model", model] if model else []


def option_value(command: list[str], *names: str) -> tuple[list[str], str | None]:
    """Take an option out of a command line: the rest of the line, and the option's value."""
    for position, word in enumerate(options_of(command)):
        name, equals, value = word.partition("=")
        if name in names and equals:
            return [*command[:position], *command[position + 1 :]], value
        if word in names and position + 1 < len(command):
            return [*command[:position], *command[position + 2 :]], command[position + 1]
    return command, None


def options_of(command: list[str]) -> list[str]:
    """The words of a command line that can be options."""
    return command[: command.index("--")] if "--" in command else command
