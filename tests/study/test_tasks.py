import os
import subprocess

import pytest

from proxy.base.errors import SettingsError
from proxy.runner.study import changes
from proxy.runner.study.tasks import load_tasks
from proxy.runner.workspace import Workspace
from tests.study.lab import DONE, write_task

SHIPPED = load_tasks([])


@pytest.fixture
def space():
    space = Workspace.create()
    yield space
    space.remove()


@pytest.mark.parametrize("task", SHIPPED, ids=lambda task: task.name)
def test_a_built_in_task_is_failed_untouched_and_passed_by_its_solution(task, space):
    task.set_up(space, 60)
    assert not list(space.root.rglob("*.sh"))
    if task.name == "greeting":
        (space.work / "hello.txt").touch()
    assert task.check(space, 60).exit_code == 1
    (space.work / "hello.txt").unlink(missing_ok=True)
    subprocess.run(["bash", "-e", task.folder / "solution.sh"], cwd=space.work, check=True)
    checked = task.check(space, 60)
    assert checked.exit_code == 0, checked.output


def test_a_handful_of_tasks_is_built_in():
    assert 6 <= len(SHIPPED) <= 8


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_task_saved_on_windows_is_the_same_task(tmp_path, space, encoding):
    texts = {
        "prompt.txt": "Café\nau lait\n",
        "setup.sh": '#!/bin/bash\nset -e\nsource "$(dirname "$0")/lib.sh"\ngreet > "$1/made"\n',
        "lib.sh": "greet() {\n  echo hello\n}\n",
        "check.sh": 'if true; then\n  cmp made "$(dirname "$0")/wanted" && [ "$1" = "$PWD" ]\nfi\n',
    }
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}
    data = {"wanted": "hello\n", "files/sub/data.csv": b"a\r\nb\r\n"}
    [plain] = load_tasks([write_task(tmp_path / "unix", texts | data)])
    [task] = load_tasks([write_task(tmp_path / "a Windows task", saved | data | {"files/Thumbs.db": "x"})])
    assert (task.prompt, task.digest) == ("Café\nau lait", plain.digest)
    task.set_up(space, 60)
    assert task.check(space, 60).exit_code == 0
    assert sorted(os.listdir(space.work)) == ["made", "sub"]
    assert (space.work / "sub/data.csv").read_bytes() == b"a\r\nb\r\n"


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"check.sh": "true"}, "has no prompt.txt"),
        ({"prompt.txt": " \r\n"}, "prompt.txt is empty"),
        ({"prompt.txt": "é".encode("latin-1")}, "line 1 is not UTF-8"),
        ({"prompt.txt": "hi".encode("utf-16-le")}, "is not text"),
        ({"prompt.txt": "x" * 200_000}, "move the bulk into files/"),
        ({"prompt.txt.txt": "hi"}, "name it prompt.txt"),
        ({"prompt.txt": "hi", "Check.sh": "false"}, "Check.sh would be ignored; name it check.sh"),
        ({"prompt.txt": "hi", "check.py": "exit(1)"}, "check.py would be ignored"),
        ({"prompt.txt": "hi", "setup.sh.txt": "true"}, "name it setup.sh"),
        ({"prompt.txt": "hi", "Files/a": ""}, "name it files"),
        ({"prompt.txt": "hi", "files": ""}, "files must be a folder"),
        ({"prompt.txt": "hi", "files/check.sh": "false"}, "would be given to the agent"),
        ({"prompt.txt": "hi", "check.sh": "\n"}, "every run would pass"),
        ({"prompt.txt": "hi", "check.sh": "true\nif then"}, "check.sh: line 2: syntax error"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, complaint):
    write_task(tmp_path / "good", DONE)
    write_task(tmp_path / "bad", files)
    with pytest.raises(SettingsError, match=complaint):
        load_tasks([tmp_path])


def test_the_mistakes_of_all_tasks_come_at_once(tmp_path):
    write_task(tmp_path / "one", {"prompt.txt": ""})
    (write_task(tmp_path / "two", DONE | {"files/a": ""}) / "files/loop").symlink_to(".")
    (write_task(tmp_path / "three", DONE | {"files/a": ""}) / "files/gone").symlink_to("nowhere")
    with pytest.raises(SettingsError, match=r"is empty.*leads nowhere.*a folder that holds it"):
        load_tasks([tmp_path])


def test_tasks_are_found_among_other_things(tmp_path):
    for name in ("set/b", "set/a", "set/.hidden", "alone"):
        write_task(tmp_path / name, DONE | {"desc": "more", "tags.json": "{}"})
    write_task(tmp_path / "set", {"README.md": "", "setup.sh": "", "shared/lib.sh": ""})
    found = load_tasks([tmp_path / "set", tmp_path / "alone", tmp_path / "set/a"])
    assert [task.name for task in found] == ["a", "b", "alone"]
    with pytest.raises(SettingsError, match="have the same name"):
        load_tasks([tmp_path / "set", write_task(tmp_path / "other/a", DONE)])
    with pytest.raises(SettingsError, match="holds no task"):
        load_tasks([tmp_path / "set/shared"])


def test_the_diff_shows_every_kind_of_change_and_opens_nothing_else(tmp_path):
    folder = write_task(tmp_path / "work", {"same": "s\n", "edited": "a\nb\n", "gone": "g\n", "picture": b"\0a"})
    before = changes.snapshot(folder)
    write_task(folder, {"edited": "a\nc", "empty": "", "picture": b"\0b", ".git/index": "x"})
    (folder / "gone").unlink()
    (folder / "link").symlink_to(write_task(tmp_path / "outside", {"secret": "not for the store"}))
    os.mkfifo(folder / "pipe")
    assert changes.diff(before, changes.snapshot(folder)).splitlines() == [
        *("--- a/edited", "+++ b/edited", "@@ -1,2 +1,2 @@", " a", "-b", "+c", "\\ No newline at end of file"),
        *("--- /dev/null", "+++ b/empty"),
        *("--- a/gone", "+++ /dev/null", "@@ -1 +0,0 @@", "-g"),
        *("--- /dev/null", "+++ b/link", "@@ -0,0 +1 @@", f"+link to '{tmp_path}/outside'"),
        *("--- a/picture", "+++ b/picture", "(not text, or too large to show)"),
        *("--- /dev/null", "+++ b/pipe", "(not text, or too large to show)"),
    ]
