"""The processor time that a study spends on each run, with an agent that does next to nothing.

Usage: scripts/isolated .venv-dev/bin/python -m bench.study [CHECKOUT]   (to measure another checkout)
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.tables import row, table
from bench.targets import ROOT, running

FEW, MANY = 4, 44
ASK = """curl -s $OPENAI_BASE_URL/chat/completions -H content-type:application/json \\
    -d '{"model": "m", "stream": true, "messages": [{"role": "user", "content": "Hello."}]}'"""


def seconds(checkout: Path, upstream: str, runs: int, options: list[str]) -> float:
    """Of the command and all that it started."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task").mkdir()
        for name, text in {"task/prompt.txt": "Ask.", "task/check.sh": "true", "ask.sh": ASK}.items():
            Path(folder, name).write_text(text)
        study = ["task", "--name", "s", "--agent", "a=sh ask.sh {prompt}", "--upstream", f"{upstream}/v1", "--yes"]
        command = [sys.executable, "-m", "proxy", "study", "run", *study, "--db", "db", f"--repeat={runs}", *options]
        environ = {"PATH": os.defpath, "HOME": f"{folder}/home", "PYTHONPATH": str(checkout)}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        log = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True).stderr
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if f"{runs} passed" not in log or " 0 tokens" in log:
        raise RuntimeError(log)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    checkout = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT
    cases = {"no sandbox": []}
    if checkout == ROOT and shutil.which("bwrap"):
        cases["bubblewrap"] = ["--sandbox", "bwrap"]
    table("A study's own cost, in processor seconds", "", "each further run", "once")
    with running("upstream") as upstream:
        for name, options in cases.items():
            few, many = (seconds(checkout, upstream.url, runs, options) for runs in (FEW, MANY))
            each = (many - few) / (MANY - FEW)
            row(name, f"{each:.2f}", f"{few - FEW * each:.1f}")


if __name__ == "__main__":
    main()
