"""How long commands take on a small store, in processor seconds, beside those of another release.

Usage: scripts/isolated .venv-dev/bin/python -m bench.start FOLDER   (which holds that release's source)
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.tables import row, table
from bench.targets import ROOT

REPEATS = 21
COMMANDS = [
    "--help",
    "sessions",
    "show example",
    "prompts",
    "compare example",
    "export example",
    "run --upstream offline -- true",
]


def processor_seconds(source: Path, home: Path, db: Path, words: list[str]) -> float:
    env = {"HOME": str(home), "PATH": os.defpath, "PYTHONPATH": str(source), "SHIMTAP_DB": str(db)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "proxy", *words], cwd=home, env=env, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    sources = [Path(sys.argv[1]).absolute(), ROOT]
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)

        def in_each(words: list[str]) -> list[float]:
            """The two take turns, since a shared machine's speed drifts."""
            return [processor_seconds(source, home, home / f"{n}.db", words) for n, source in enumerate(sources)]

        in_each(["import", str(sources[0] / "traces/example.jsonl")])
        table(f"Median of {REPEATS}", "", "that release, s", "this one, s")
        for command in COMMANDS:
            rounds = [in_each(command.split()) for _ in range(REPEATS)]
            row(f"`{command}`", *(f"{statistics.median(times):.2f}" for times in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
