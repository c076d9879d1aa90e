"""How far `whatif`'s projected saving is from that of a rerun, for each real agent and each kind of edit.

Usage: scripts/isolated .venv-dev/bin/python -m bench.projection_error TOKENIZER.json [AGENT]...
Needs the agents that .ci/run installs, and `pip install 'tokenizers<1'`.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

from bench.tables import row, table
from tests.commands import User
from tests.harness import AGENTS
from tests.whatif.metered import EDITS, PRICES, SHORT_PROMPT, run_metered


def errors(agent: str, folder: Path, tokenizer: Tokenizer) -> Iterator[float]:
    """Of the saving in cost, as a share of the real one."""

    def cost(session: str, *flags: object) -> float:
        run_metered(user, "--session", session, *flags, tokenize=lambda text: tokenizer.encode(text).ids)
        return user.json("show", session)["cost"]

    user = User(folder, agent, SHIMTAP_PRICES=PRICES)
    (folder / "short.md").write_text(SHORT_PROMPT)
    plain = cost("plain")
    for name, line in EDITS.items():
        variant = folder / f"{name}.toml"
        variant.write_text(line)
        projected = user.json("whatif", "plain", "--variant", variant)["saved_cost"]
        yield projected / (plain - cost(name, "--variant", variant)) - 1


def main() -> None:
    tokenizer = Tokenizer.from_file(sys.argv[1])
    table("Error of the projected saving", "Agent", *(f"`{name}`" for name in EDITS))
    for agent in sys.argv[2:] or AGENTS:
        with tempfile.TemporaryDirectory() as folder:
            row(agent, *(f"{error:+.0%}" for error in errors(agent, Path(folder), tokenizer)))


if __name__ == "__main__":
    main()
