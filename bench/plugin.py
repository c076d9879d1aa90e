"""What the pytest plugin adds to a test. Run with `python -m bench.plugin`, where shimtap and pytest are installed."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.tables import row, table

TESTS = 100
RECORDING = Path(__file__).parent.parent / "traces/example.jsonl"

# Each test notes when it ran, and the processor time that pytest and its children had used by then.
_MODULE = """
import json, time, psutil, pytest

pytestmark = pytest.mark.shimtap({recording!r})
marks = []

def mark():
    children = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    marks.append((time.perf_counter(), time.process_time() + children))

def test_start():
    mark()

@pytest.mark.parametrize("n", range({tests} + 1))
def test_each(n, {fixture}):
    mark()

def test_end():
    open("marks.json", "w").write(json.dumps(marks))
"""


def milliseconds(fixture: str) -> list[float]:
    """The first test's time, and each later one's time and processor time."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text(_MODULE.format(recording=str(RECORDING), tests=TESTS, fixture=fixture))
        subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        start, first, *_, last = json.loads(Path(folder, "marks.json").read_text())
    seconds = [first[0] - start[0], (last[0] - first[0]) / TESTS, (last[1] - first[1]) / TESTS]
    return [1000 * each for each in seconds]


def main() -> None:
    added = [ours - plain for ours, plain in zip(milliseconds("shimtap"), milliseconds("request"), strict=True)]
    table("Milliseconds that the fixture adds", "to the first test", "to each later one", "of processor time to each")
    row(*added)


if __name__ == "__main__":
    main()
