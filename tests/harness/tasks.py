"""Scripts that play the model for a real agent.

They keep no state: the next step follows from the calls in the request, so retries and forks need no care. They use
whichever tools the request offers, so they work on every upstream dialect.
"""

import json
import shlex
import struct
import zlib
from pathlib import Path

from .replies import Say
from .rules import require
from .seen import Refusal

SHELL = {
    "run_shell_command": "command",
    "Bash": "command",
    "bash": "command",
    "shell": "command",
    "exec_command": "cmd",
}
READ = {"read_file": "file_path", "Read": "file_path", "read": "filePath", "view": "path"}
WRITE = {"write_file": "file_path", "Write": "file_path", "write": "filePath"}


def example(schema):
    """A value that fits the schema. Numbers are low and choices first: a simple task, no loop, the user speaks next."""
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    kind = (kind[0] if isinstance(kind, list) else kind).lower()
    if kind == "object":
        return {name: example(child) for name, child in schema.get("properties", {}).items()}
    return {"string": "scripted", "integer": 1, "number": 0, "boolean": False, "array": []}.get(kind)


def side_reply(seen):
    """The answer to a call that an agent makes for itself (a classifier, a title), or None for the main thread."""
    if seen.schema:
        return Say(json.dumps(example(seen.schema)), reasoning="This must stay out of the JSON.")
    return None if seen.tools else Say("A scripted title")


def call(seen, name, **args):
    require(name in seen.tools, f"The tool {name} was lost; there are {list(seen.tools)}")
    properties = (seen.tools[name] or {}).get("properties", {})
    require(set(args) <= set(properties), f"The schema of {name} was lost: {seen.tools[name]}")
    return name, args


def first_offered(seen, names):
    return next((name for name in names if name in seen.tools), None)


def javascript(seen, tool, argument):
    return call(seen, "exec", input=f"text(await tools.{tool}({json.dumps(argument)}))")


def shell(seen, command):
    if name := first_offered(seen, SHELL):
        required = (seen.tools[name] or {}).get("required", ())
        why = {"description": "A scripted step"} if "description" in required else {}
        return call(seen, name, **{SHELL[name]: command}, **why)
    return javascript(seen, "exec_command", {"cmd": command})


def read(seen, path):
    if name := first_offered(seen, READ):
        properties = (seen.tools[name] or {}).get("properties", {})
        argument = "path" if "path" in properties else READ[name]
        return call(seen, name, **{argument: str(path)})
    return shell(seen, f"cat {shlex.quote(str(path))}")


def write(seen, path, text):
    if name := first_offered(seen, WRITE):
        properties = (seen.tools[name] or {}).get("properties", {})
        argument = "path" if "path" in properties else WRITE[name]
        return call(seen, name, **{argument: str(path), "content": text})
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
    if "apply_patch" in seen.tools:
        return call(seen, "apply_patch", **{"patchText" if "bash" in seen.tools else "input": patch})
    if "exec" in seen.tools:
        return javascript(seen, "apply_patch", patch)
    return shell(seen, f"printf %s {shlex.quote(text)} > {shlex.quote(str(path))}")


class Task:
    """Making one puts its input files in the folder. After the run, `final` is in the agent's output."""

    prompt: str
    final: str

    def __init__(self, agent, folder):
        self.agent, self.folder = agent, Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.prepare(self.folder)

    def __call__(self, seen):
        if side := side_reply(seen):
            return side
        require(seen.system, "The system prompt was lost")
        return self.step(seen)

    def prepare(self, folder):
        for name, text in EditTask.INPUTS.items():
            Path(folder, name).write_text(text, encoding="utf-8")


class EditTask(Task):
    """Two parallel reads with one tool, a write, a shell command, a final text: four turns and four tool calls."""

    prompt = "Join a.txt and b.txt into joined.txt, then copy it."
    final = "The files are joined and copied."
    INPUTS = {"a.txt": "alpha-one\n", "b.txt": "bravo-two\n"}  # noqa: RUF012
    JOINED = 'alpha-one "and" bravo-two\ncafé \\ 世界 🙂\n'

    def step(self, seen):
        require(any(self.prompt in text for text in seen.user_texts), "The prompt was lost")
        joined, copy = self.folder / "joined.txt", self.folder / "copy.txt"
        match seen.results:
            case []:
                reads = [read(seen, self.folder / name) for name in self.INPUTS]
                return Say("I will read both.", reads, reasoning="Both files can be read at once.")
            case [first, second]:
                require("alpha-one" in first and "bravo-two" in second, f"The reads gave {seen.results}")
                return Say(calls=[write(seen, joined, self.JOINED)], reasoning="Now they can be joined.")
            case [_, _, _]:
                # The output differs from the command, so an echo of the command cannot pass for it.
                command = f"cp {shlex.quote(str(joined))} {shlex.quote(str(copy))} && echo COPIED-OK | tr A-Z a-z"
                return Say("Copying.", [shell(seen, command)], reasoning="Only the copy is left.")
            case [_, _, _, last] if "copied-ok" in last:
                return Say(self.final, reasoning="All is done.")
        raise Refusal(f"Unexpected results: {seen.results}")

    def check(self, folder=None):
        for name in ("joined.txt", "copy.txt"):
            assert Path(folder or self.folder, name).read_text(encoding="utf-8") == self.JOINED


class ImageTask(Task):
    """Read an image, which must arrive as an image and not as text."""

    prompt = "Look at red.png."
    final = "The image is red."

    def prepare(self, folder):
        def chunk(kind, data):
            return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0))
        pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * 32) * 32))
        Path(folder, "red.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))

    def step(self, seen):
        if seen.calls:
            require(len(seen.images) == 1, f"{len(seen.images)} images arrived; the result was {seen.results}")
            return Say(self.final)
        path = str(self.folder / "red.png")
        if "view_image" in seen.tools:
            look = call(seen, "view_image", path=path)
        elif "exec" in seen.tools:
            look = call(seen, "exec", input=f"image((await tools.view_image({json.dumps({'path': path})})).image_url)")
        else:
            look = read(seen, path)
        return Say(calls=[look], reasoning="I have to see it.")


class SubagentTask(Task):
    """Gemini CLI hands a read to a subagent and gets its report."""

    prompt = "Have a subagent read a.txt."
    final = "The subagent has reported."

    def step(self, seen):
        if "complete_task" not in seen.tools:
            if not seen.calls:
                delegate = call(seen, "invoke_agent", agent_name="generalist", prompt="Read a.txt and report.")
                return Say(calls=[delegate], reasoning="This can be delegated.")
            require("It says alpha-one" in seen.results[0], f"The subagent gave {seen.results}")
            return Say(self.final)
        if not seen.calls:
            return Say(calls=[read(seen, self.folder / "a.txt")], reasoning="First the file.")
        require("alpha-one" in seen.results[0], f"The read gave {seen.results}")
        return Say(calls=[call(seen, "complete_task", result={"response": "It says alpha-one"})])
