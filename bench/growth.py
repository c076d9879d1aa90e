"""What ten times the size costs. Times are processor seconds, and a command's include its start.

Usage: scripts/isolated .venv-dev/bin/python -m bench.growth [CASE ...]   (Linux or macOS; about three minutes)
"""

import base64
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import httpx
import psutil

from bench import sessions
from bench.tables import row, table
from bench.workload import PATHS, Workload
from proxy.base.diff import unified
from shims.model import End, Message, Request, Text, Tool, ToolResult
from shims.notes import Notes
from shims.reply.pipes.filters import FilterChain
from shims.reply.repairs import RepairContext, repairs_for
from tests.harness import Proxy, Raw, Say, Upstream, clean_env
from tests.harness.environment import ROOT

Figures = dict[str, float]

http = httpx.Client(trust_env=False, timeout=600)


def command(*args: object) -> tuple[float, float]:
    """Processor seconds, and the most memory in MB."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as log:
        env = clean_env(Path(home)) | {"PYTHONPATH": str(ROOT)}
        words = [sys.executable, "-m", "proxy", *map(str, args)]
        with subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=log) as process:
            peak = 0
            watched = psutil.Process(process.pid)
            while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
                peak = max(peak, watched.memory_info().rss)
                time.sleep(0.02)
        if ended[1]:
            log.seek(0)
            raise RuntimeError(f"{args} failed: {log.read()[-2000:]!r}")
    return ended[2].ru_utime + ended[2].ru_stime, peak / 1e6


@contextmanager
def serving(*args: object, db: Path | None = None) -> Iterator[Proxy]:
    with redirect_stderr(io.StringIO()), Proxy(*args, db=db, fresh=True) as proxy:  # as a user starts it
        yield proxy


def seconds_of(proxy: Proxy) -> float:
    return sum(psutil.Process(proxy.process.pid).cpu_times()[:2])


def long_session(calls: int, folder: Path) -> Figures:
    """A translated session that grows by 4 kB a call"""
    db, file = folder / "traces.db", folder / "session.jsonl"
    sessions.store_session(db, calls)
    figures = {"stored, MB": db.stat().st_size / 1e6}
    figures["export, s"], figures["export, MB of memory"] = command("export", "--db", db, "-o", file)
    figures["the file, MB"] = file.stat().st_size / 1e6
    for form in ("atif", "html"):
        figures[f"export as {form}, s"], _ = command("export", "--db", db, "--format", form)
    figures["import, s"], _ = command("import", file, "--db", folder / "other.db")
    _, [first_request] = next(Workload(1).long_conversation(1, [sessions.CLIENT]))
    with serving("--replay", file) as proxy:
        http.post(proxy.url + PATHS[sessions.CLIENT], content=first_request).raise_for_status()
        figures["replay to its first answer, s"] = seconds_of(proxy)
        figures["replay, MB of memory"] = psutil.Process(proxy.process.pid).memory_info().rss / 1e6
    return figures


def screenshots(count: int, folder: Path) -> Figures:
    """A translated session with screenshots of 1 MB in two calls of three"""
    noise, contents, db = random.Random(0), [], folder / "traces.db"
    with (
        Upstream("chat", lambda seen: "seen", keep=False) as upstream,
        serving("--upstream", upstream.url, db=db) as proxy,
    ):
        for turn in range(count * 3 // 2):
            image = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(noise.randbytes(10**6)).decode()}}
            contents.append({"role": "user", "parts": [{"text": f"Turn {turn}"}, *([image] if turn % 3 < 2 else [])]})
            http.post(proxy.url + PATHS["gemini"], json={"contents": contents}).raise_for_status()
            contents.append({"role": "model", "parts": [{"text": "seen"}]})
    return {"stored, MB": db.stat().st_size / 1e6, "export, s": command("export", "--db", db)[0]}


def fragments(count: int, folder: Path) -> Figures:
    """A tool call in so many fragments"""

    def stream(name: str | None, finish: str | None) -> Raw:
        pieces = [("write", '{"text": "'), *[(name, "word ")] * count, (name, '"}')]
        calls = [{"index": 0, "id": "call_1", "function": {"name": n, "arguments": text}} for n, text in pieces]
        choices = [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": finish} for call in calls]
        choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
        return Raw("".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices) + "data: [DONE]\n\n")

    cases = {"its name on each, s": stream("write", None), "a finish reason on each, s": stream(None, "tool_calls")}
    request, figures = {"contents": [{"role": "user", "parts": [{"text": "Write"}]}]}, {}
    with Upstream("chat", [Say("warm"), *cases.values()]) as upstream, serving("--upstream", upstream.url) as proxy:
        http.post(proxy.url + PATHS["gemini"], json=request).raise_for_status()
        for name in cases:
            before = seconds_of(proxy)
            if "functionCall" not in http.post(proxy.url + PATHS["gemini"], json=request).text:
                raise RuntimeError(f"the call with {name} was lost")
            figures[name] = seconds_of(proxy) - before
    return figures


def written_calls(count: int, folder: Path) -> Figures:
    """So many calls written as text, or pieces of healthy text that look like the start of one"""
    calls = [f'<tool_call>{{"name": "read", "arguments": {{"path": "{n}"}}}}</tool_call>\n' for n in range(count)]
    cases = {
        "one line with backticks and <, s": ["`a` <", " b "] * (10 * count),
        "one line of quoted calls, s": [f"`{call.strip()}` " for call in calls],
        "calls with words between them, s": [f"{call}or\n" for call in calls],
        "calls after a large result, s": calls,
    }
    result = "".join(call.replace("path", "file") + "a line of a log\n" * 50 for call in calls)
    history = [Message("user", [ToolResult("a", [Text(result)])])]
    request = Request("m", messages=history, tools=[Tool("read", "", {"type": "object"})])
    figures = {}
    for name, pieces in cases.items():
        began = time.process_time()
        filters = FilterChain(repairs_for(request, RepairContext()), request, Notes())
        for piece in pieces:
            filters.feed([Text(piece)])
        filters.close([], End("end"))
        figures[name] = time.process_time() - began
    return figures


def drift(lines: int, folder: Path) -> Figures:
    """Drift in a tool result of so many lines"""
    recorded = [f"test_{n} passed" if n % 2 else "" for n in range(lines)]
    cases = {
        "every other line differs, s": [line.replace("passed", "failed") for line in recorded],
        "the lines are shuffled, s": random.Random(0).sample(recorded, lines),
    }
    figures = {}
    for name, now in cases.items():
        began = time.process_time()
        list(unified(recorded, now, context=1))
        figures[name] = time.process_time() - began
    return figures


def awkward_text(kilobytes: int, folder: Path) -> Figures:
    """So many kB each of `(/`, unclosed tags and starts of keys, in a prompt, a tool call and its result"""
    text = "\n".join(
        unit * (kilobytes * 1000 // len(unit)) for unit in ("(/", "<system-reminder>", "<a>", "sk-", "eyJ")
    )
    call = {
        "id": "call_1",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps({"command": text})},
    }
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": text},
        {"role": "assistant", "content": text, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": text},
    ]
    db, file, figures = folder / "traces.db", folder / "session.jsonl", {}

    def converse(proxy: Proxy) -> float:
        for count in (2, 4):
            request, agent = {"model": "m", "messages": messages[:count]}, {"user-agent": "claude-cli/2.0.0"}
            http.post(proxy.url + PATHS["chat"], json=request, headers=agent).raise_for_status()
        return seconds_of(proxy)

    with Upstream("gemini", lambda seen: Say(text, [("bash", {"command": text})]), strict=False) as upstream:  # noqa: SIM117
        with serving("--upstream", upstream.url, "--upstream-dialect", "gemini", db=db) as proxy:
            figures["serve, s"] = converse(proxy)
    for name, args in {"show": ["show"], "prompts": ["prompts"], "export": ["export", "-o", file]}.items():
        figures[f"{name}, s"], _ = command(*args, "--db", db)
    figures["export as html, s"], _ = command("export", "--format", "html", "--db", db)
    with serving("--replay", file) as proxy:
        figures["replay, s"] = converse(proxy)
    return figures


CASES: dict[str, tuple[Callable[[int, Path], Figures], int]] = {
    case.__name__: (case, size)
    for case, size in (
        (long_session, 200),
        (screenshots, 2),
        (fragments, 4000),
        (written_calls, 300),
        (drift, 500),
        (awkward_text, 30),
    )
}


def main() -> None:
    for name in sys.argv[1:] or CASES:
        case, size = CASES[name]
        with tempfile.TemporaryDirectory() as small_folder, tempfile.TemporaryDirectory() as large_folder:
            small, large = case(size, Path(small_folder)), case(10 * size, Path(large_folder))
        table(case.__doc__ or name, "", f"{size:,}", f"{10 * size:,}", "ratio")
        for figure in small:
            row(figure, f"{small[figure]:.3g}", f"{large[figure]:.3g}", large[figure] / small[figure])


if __name__ == "__main__":
    main()
