import pytest

from tests.analysis.toy_agent import laboratory, tool

SKILLS = [f"  <skill>\n    <name>{name}</name>\n  </skill>\n" for name in ("pdf", "charts")]
AGENT_TYPES = ["- plan: Plans.\n  And more.", "- explore: Looks."]
SECRET = "ghp_" + "a1B2c3" * 6
TOOLS = [tool("read_file"), tool("shell", command="string")]


def prompt(date="2026-03-01", folder="/home/a/shop", uuid="1" * 8, order=1, rule="Be brief."):
    return (
        f"x-anthropic-billing-header: cc_version=1.{uuid[:3]};\nYou are a toy.\n{rule}\n"
        f"Today is {date}. Session {uuid}-1111-4111-8111-111111111111.\nWorking directory: {folder}\n"
        f"Notes are in {folder}/notes.\n<available_skills>\n{''.join(SKILLS[::order])}</available_skills>\n"
        "Available agent types:\n" + "\n".join(AGENT_TYPES[::order]) + "\n\n1. Read.\n2. Edit."
    )


@pytest.fixture(scope="module", autouse=True)
def releases(lab):
    first = lab.agent("first", system=prompt(), tools=TOOLS)
    first.user("<system-reminder>Use tabs.</system-reminder>").user("Hi").user("Mode: careful.", role="system")
    first.answer()
    first.user("More").user("The user is away.", role="system").answer()
    elsewhere = prompt("2027-11-30", "/srv/other place", "2" * 8, order=-1)
    lab.agent("second", system=elsewhere, tools=TOOLS[::-1]).user("Yo").user("Mode: careful.", role="system").answer()
    tools = [tool("read_file", path="string", limit="integer"), tool("lint")]
    newer = lab.agent("newer", system=prompt(rule="Be ``` thorough."), tools=tools, user_agent="toy/2.0")
    newer.user("Hi").user("Mode: careful.", role="system").answer()
    lab.agent("stranger", system=f"Push with {SECRET}.", user_agent="../1.0").user("Hi").answer()


def test_volatile_text_and_order_make_variants_not_versions(lab):
    old, new = lab.proxy.json("prompts", "toy")
    assert (old["agent_versions"], old["runs"], old["tools"]) == (["1.0"], 2, ["read_file", "shell"])
    assert (old["model"], old["purpose"], old["dialect"]) == ("toy-model", "main", "chat")
    assert old["characters"] == len(prompt() + "Mode: careful.")
    assert [variant["session"] for variant in old["variants"]] == ["first", "second"]
    assert old["first_seen"] < old["last_seen"] < new["first_seen"]
    assert old["id"] in lab.proxy.cli("prompts").stdout
    assert lab.proxy.cli("prompts", "diff", "first", "second").returncode == 0
    assert "/srv/other place" in lab.proxy.cli("prompts", "show", old["id"][:6], "--variant", "2").stdout


@pytest.mark.parametrize(
    ("before", "after"),
    [("1. Read.\n2. Edit.", "2. Edit.\n1. Read."), ("pdf", "docx"), ("Be brief.", "Be brief!"), ("Looks.", "Finds.")],
)
def test_any_real_change_is_a_new_version(lab, before, after):
    for name, text in (("a", prompt()), ("b", prompt().replace(before, after))):
        lab.agent(f"{name} {after}", system=text, user_agent="other/1").user("Hi").answer()
    diff = lab.http.get(f"{lab.proxy.url}/api/prompts/diff", params={"a": f"a {after}", "b": f"b {after}"}).json()
    assert not diff["same"]
    assert diff["old"]["id"] != diff["new"]["id"]


def test_show_is_verbatim_with_injected_context_apart(lab):
    text = lab.proxy.cli("prompts", "show", "first").stdout
    assert f"=== system prompt ===\n{prompt()}\n" in text
    for said in ("Mode: careful.", "The user is away."):
        assert f"=== system message in the conversation ===\n{said}\n" in text
    assert '=== tool shell ===\nDoes one thing.\n{\n  "type": "object"' in text
    assert text.endswith("=== injected context ===\n<system-reminder>Use tabs.</system-reminder>\n")


def test_diff_shows_text_and_each_tool(lab):
    done = lab.proxy.cli("prompts", "diff", "toy@1.0", "toy@2.0")
    assert done.returncode == 1
    lines = done.stdout.splitlines()[2:]
    system = lines[: lines.index("@@ tool lint (added): description @@")]
    assert [line for line in system if line[0] in "+-"] == ["-Be brief.", "+Be ``` thorough."]
    assert {"@@ tool read_file (changed): schema @@", '+    "limit": {', "@@ tool shell (removed): schema @@"} < {
        *lines
    }
    assert "@@ tool read_file (changed): description @@" not in lines


def test_export_is_stable_and_stays_in_its_folder(lab, tmp_path):
    def exported(name):
        assert lab.proxy.cli("prompts", "export", tmp_path / name).returncode == 0
        return {str(p.relative_to(tmp_path / name)): p.read_text() for p in (tmp_path / name).rglob("*.md")}

    before = exported("before")
    again = lab.agent("third", system=prompt("2030-01-01", "/x/y"), tools=TOOLS)
    again.user("Hi").user("Mode: careful.", role="system").answer()
    assert exported("after") == before
    assert {path.name for path in tmp_path.iterdir()} == {"before", "after"}
    assert any(path.startswith("unknown/") for path in before)
    [newer] = [text for text in before.values() if "thorough" in text]
    assert "````text\nYou are a toy.\nBe ``` thorough.\nToday is <date>." in newer
    assert not [text for text in before.values() if "/home/a" in text or SECRET in text]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["diff", "first", "nothing"], 2, "no prompt, agent or session 'nothing'"),
        (["show", "first", "--variant", "9"], 1, "no variant 9"),
        (["export", "/dev/null/x"], 1, "cannot write"),
    ],
)
def test_mistakes_get_one_line(lab, arguments, code, words):
    done = lab.proxy.cli("prompts", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (code, 1)
    assert words in done.stderr


def test_the_latest_prompt_is_written_in_place(lab, tmp_path):
    for release, rule in (("1.0", "Be brief."), ("2.0", "Be thorough.")):
        lab.agent(f"moth-{release}", system=rule, user_agent=f"moth/{release}").user("Hi").answer()
        assert lab.proxy.cli("prompts", "export", tmp_path, "--latest", "--agent", "moth").returncode == 0
        assert list(tmp_path.rglob("*.md")) == [tmp_path / "moth/main.md"]
        assert rule in (tmp_path / "moth/main.md").read_text()


def test_neither_an_edited_prompt_nor_one_that_is_asked_again_is_the_agents_latest(lab, tmp_path):
    for release in ("1.0", "2.0"):
        lab.agent(f"wasp-{release}", system=f"Rules of {release}", user_agent=f"wasp/{release}").user("Hi").answer()
    assert lab.proxy.cli("whatif", "wasp-1.0", "--upstream", "offline", "--yes").returncode == 0
    (tmp_path / "more.toml").write_text('append_system = "And mine."')
    with laboratory("--variant", tmp_path / "more.toml", db=lab.proxy.db) as varied:
        varied.agent("wasp-edited", system="Rules of 2.0", user_agent="wasp/2.0").user("Hi").answer()
    assert lab.proxy.cli("prompts", "show", "wasp", "--raw").stdout == "Rules of 2.0"
    assert lab.proxy.cli("prompts", "show", "wasp-edited", "--raw").stdout.endswith("And mine.")
    assert lab.proxy.cli("prompts", "export", tmp_path, "--latest", "--agent", "wasp").returncode == 0
    assert "\nRules of 2.0\n```" in (tmp_path / "wasp/main.md").read_text()


def test_a_global_gemini_md_in_the_system_prompt_is_shown_apart(lab):
    for name in ("tabs", "spaces"):
        memory = f"# Contextual Instructions (GEMINI.md)\nObey.\n<loaded_context>\nUse {name}.\n</loaded_context>"
        lab.agent(name, system=f"You are a toy.\n\n---\n\n{memory}", user_agent="GeminiCLI/9.0").user("Hi").answer()
    [version] = lab.proxy.json("prompts", "gemini")
    assert version["characters"] == len("You are a toy.\n\n")
    assert "Use tabs." in lab.proxy.json("prompts", "show", "tabs")["injected"][0]


def test_each_session_shows_its_own_variant(lab):
    for name, folder in (("mon", "alpha"), ("tue", "beta"), ("wed", "alpha")):
        agent = lab.agent(name, system=prompt(folder=f"/srv/{folder}"), user_agent="again/1")
        agent.user(f"<system-reminder>It is {name}.</system-reminder>").user("Hi").answer()
    for reference, session, folder in [("tue", "tue", "beta"), *((r, "wed", "alpha") for r in ("wed", "we", "again"))]:
        shown = lab.get(f"/api/prompts/{reference}").json()
        assert shown["text"]["system"] == [prompt(folder=f"/srv/{folder}")]
        assert shown["injected"] == [f"<system-reminder>It is {session}.</system-reminder>"]
    assert lab.proxy.cli("prompts", "show", "last", "--raw").stdout == prompt(folder="/srv/alpha")


def test_a_session_is_not_given_another_sessions_latest_version(lab):
    agent = lab.agent("grew", system="Old.", user_agent="grower/1").user("Hi")
    agent.answer()
    agent.system = "New."
    agent.user("More").answer()
    lab.agent("stayed", system="Old.", user_agent="grower/1").user("Hello").answer()
    assert lab.get("/api/prompts/grew").json()["text"]["system"] == ["New."]


def test_a_compaction_makes_a_variant_and_no_second_version(lab):
    claude = {"user_agent": "claude-cli/9.9", "system": "You are a coder."}
    lab.agent("long", **claude).user("Hi").user("# Environment\nLinux.\n# Skills\nNone.", role="system").answer()
    summary = "This session is being continued from a previous conversation that ran out of context."
    for name in ("long", "resumed"):
        lab.agent(name, **claude).user(summary).user("# Environment\nLinux.", role="system").answer()
    [version] = lab.get("/api/prompts", agent="claude").json()
    assert [variant["after_compaction"] for variant in version["variants"]] == [False, True]
    for reference, whole in (("claude", True), ("long", True), ("resumed", False)):
        assert ("# Skills" in lab.get(f"/api/prompts/{reference}").json()["text"]["in_conversation"][0]) == whole


def test_the_diff_can_be_unmasked_or_between_two_variants(lab):
    masked = lab.proxy.cli("prompts", "diff", "first", "second")
    assert (masked.returncode, "--unmasked" in masked.stderr) == (0, True)
    for arguments in (["first", "second", "--unmasked"], ["toy@1.0:1", "toy@1.0:2"]):
        done = lab.proxy.cli("prompts", "diff", *arguments)
        assert done.returncode == 1
        assert {"+Working directory: /srv/other place", "@@ order of the tools @@"} < {*done.stdout.splitlines()}
    assert lab.get("/api/prompts/diff", a="first", b="first", unmasked=True).json()["same"]
