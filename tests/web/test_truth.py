"""Pages say what happened, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from proxy.web.markdown import rendered
from tests.analysis.stored import copy_session, with_facts
from tests.harness import Raw, Say

WRITTEN = "    x = 2**3 + 4**2\n# note\n- **keep** `this`"
REPLY = (
    "## Plan\n\n1. Edit `__init__.py`\n2. **Test** 2**3\n\n| file | lines |\n|---|--:|\n| a | 7 |\n\n```\na < b\n```"
)


def test_users_and_tools_are_shown_as_written_and_replies_as_markdown(lab, page):
    agent = lab.agent("marks").user(WRITTEN)
    agent.use("read_file", {"path": WRITTEN}, WRITTEN)
    agent.answer(REPLY)
    page.goto(f"{lab.proxy.url}/sessions/marks")
    for place in ("div.user .prose", ".argument .code", ".result .code"):
        assert page.locator(place).inner_text() == WRITTEN
    reply = page.locator("#call-2")
    expect(reply.locator("ol li")).to_have_text(["Edit __init__.py", "Test 2**3"])
    expect(reply.get_by_role("cell", name="7")).to_have_css("text-align", "right")
    expect(reply.locator("pre")).to_have_text("a < b")
    reply.get_by_label("Source").check()
    expect(reply.locator("table")).to_be_hidden()
    assert reply.locator(".source").inner_text() == REPLY


def test_the_whole_conversation_is_on_the_page_and_in_its_file(lab, page, tmp_path):
    question = "What does <system-reminder>be brief</system-reminder> do?"
    agent = lab.agent("whole").user(question)
    agent.answer("**Look** at src/**/*.py in C:\\me\\.config.\n\n| run | why |\n|---|---|\n| `ls | wc` | counts |")
    agent.user("yes").answer("Shall I force-push?")
    agent.compact("They have agreed to look at the files, and to tidy the branch.")
    agent.user("yes").answer("Pushed.")
    lab.proxy.cli("export", "whole", "-o", tmp_path / "whole.html")
    for url in (f"{lab.proxy.url}/sessions/whole", (tmp_path / "whole.html").as_uri()):
        page.goto(url)
        expect(page.locator(".step > div.user .prose")).to_have_text([question, "yes", "yes"])
        expect(page.locator("#call-1 .markdown p")).to_have_text("Look at src/**/*.py in C:\\me\\.config.")
        expect(page.locator("#call-1 td")).to_have_text(["ls | wc", "counts"])


def test_a_providers_own_tool_and_a_renamed_one_are_on_their_pages(lab, page):
    search = {"index": 0, "type": "search", "arguments": '{"query": "herons"}', "output": "They wade."}
    message = {"role": "assistant", "content": "Found.", "executed_tools": [search]}
    reply = {"id": "c", "model": "m", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    lab.upstream.script[:] = [Raw(json.dumps(reply), content_type="application/json")]
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    tools = [{"name": "tracker.find", "input_schema": {"type": "object"}}]
    lab.http.post(f"{lab.proxy.url}/s/own/v1/messages", json=body | {"tools": tools}).raise_for_status()
    page.goto(f"{lab.proxy.url}/sessions/own")
    expect(page.locator("div.tool")).to_contain_text(re.compile("run by the provider.*herons.*They wade", re.DOTALL))
    page.get_by_role("link", name="Call 1", exact=True).first.click()
    expect(page.locator(".remark", has_text="renamed")).to_contain_text("tool tracker.find to tracker_find")


@pytest.mark.parametrize(
    "text",
    ["[a](http://a.invalid)", "![a](http://a.invalid/a.png)", "<http://a.invalid>", "[a]: http://a", "&amp; a_b_"],
)
def test_links_images_and_entities_stay_as_written(text):
    assert rendered(f"# Title\n\n{text}").striptags() == f"Title {text}"


@pytest.mark.parametrize(
    "text",
    [
        *("src/**/*.py", "**/test/** and **/*.js", "*.py, foo.*", "count(*), sum(*)", "*args, **kwargs", "a.*b.*"),
        "(.*)-(.*)",
        *(r"C:\Users\me\.config\_x\*", r"\\server\share", r"^\d+\.\(x\)$"),
    ],
)
def test_globs_paths_and_patterns_stay_as_written(text):
    assert rendered(f"**Bold**, (*slanted*): {text}") == f"<p><strong>Bold</strong>, (<em>slanted</em>): {text}</p>\n"


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `ls | wc` | counts |", ["ls | wc", "counts"]),
        ("| type | int | None |", ["type", "int | None"]),
        ("type | int | None", ["type", "int | None"]),
        (r"| a \| b | c |", ["a | b", "c"]),
    ],
)
def test_no_cell_of_a_table_is_lost(row, cells):
    html = rendered(f"| one | two |\n|---|---|\n{row}")
    assert [re.sub("</?code>", "", cell) for cell in re.findall("<td>(.*)</td>", html)] == cells


def test_the_numbers_of_a_list_and_the_signs_of_a_diff_stay():
    assert '<li value="7">' in rendered("1. a\n7. b")
    assert rendered("- old\n+ new") is None


@pytest.mark.parametrize("pasted", [">>> 1 + 1", "* * * * * backup"])
def test_a_reply_with_a_prompt_or_a_crontab_is_shown_as_written(pasted):
    assert rendered(f"**Try** this:\n\n{pasted}") is None


def test_code_without_a_fence_keeps_its_indent(lab, page):
    lab.agent("unfenced").user("Hi").answer("**Try** this:\nif ready:\n    go()")
    page.goto(f"{lab.proxy.url}/sessions/unfenced")
    assert page.locator(".markdown").inner_text() == "Try this:\nif ready:\n    go()"


def test_an_error_in_mid_stream_has_one_status(lab, page):
    agent = lab.agent("mid-stream", options={"stream": True}).user("Hi")
    start = 'data: {"choices":[{"index":0,"delta":{"content":"Hel"}}]}\n\n'
    agent.send(Raw([start, 'data: {"error":{"message":"overloaded"}}\n\n'], delays=[0, 0.2]))
    page.goto(f"{lab.proxy.url}/sessions/mid-stream")
    expect(page.locator(".call header .chip")).to_have_text("error 502 in mid-stream")
    expect(page.locator(".waterfall a")).to_contain_text("502:")


def test_a_seed_has_all_its_digits(lab, page):
    lab.agent("seeded", options={"seed": 123456789, "temperature": 0.25}).user("Hi").answer()
    page.goto(f"{lab.proxy.url}/calls/{lab.call_id('seeded', 1)}")
    expect(page.locator("#notes tr", has_text="seed").locator("td").first).to_have_text("123456789")
    expect(page.locator("#notes tr", has_text="temperature").locator("td")).to_have_text(["0.25", "0"])


@pytest.mark.parametrize("path", ["/compare?session=example&", "/sessions/example?"])
def test_the_model_that_a_cost_is_priced_as_is_in_view(lab, page, path):
    page.goto(f"{lab.proxy.url}{path}price_as=gpt-4o")
    expect(page.get_by_text("Cost as gpt-4o", exact=True)).to_be_in_viewport()


def test_every_system_prompt_is_on_the_page_and_in_the_export(lab, page, tmp_path):
    agent = lab.agent("clock")
    for minute in range(14):
        agent.system = f"It is minute {minute}."
        agent.user("Go on.").answer()
    assert lab.proxy.cli("export", "clock", "-o", tmp_path / "clock.html").returncode == 0
    for url in (f"{lab.proxy.url}/sessions/clock", (tmp_path / "clock.html").as_uri()):
        page.goto(url)
        expect(page.locator(".step > .line > .code")).to_have_text([f"It is minute {minute}." for minute in range(14)])
        expect(page.locator("#call-14")).to_contain_text("The tools are those of call 1.")


def test_a_failed_command_is_marked_on_its_card_and_in_the_timeline(lab, page):
    agent = lab.agent("exits", user_agent="GeminiCLI/0.72.0").user("Build it.")
    agent.use("read_file", {"command": "make"}, "Output: no\nExit Code: 2\nProcess Group PGID: 20")
    agent.use("read_file", {"command": "ls"}, "Output: a\nProcess Group PGID: 21")
    agent.answer()
    page.goto(f"{lab.proxy.url}/sessions/exits")
    expect(page.locator(".tool.failed")).to_contain_text(re.compile("make.*Error, exit 2", re.DOTALL))
    expect(page.locator(".waterfall .failed")).to_contain_text("failed read_file make")


def test_repairs_trims_and_fallbacks_are_on_the_list_and_the_call(lab, page):
    lab.agent("unhelped").user("Hi").send(Say("Hello"))
    copy_session(lab, "unhelped", "helped", with_facts(repairs=2, trimmed=3, fallback=True, upstream="http://spare"))
    page.goto(f"{lab.proxy.url}/?q=helped")
    expect(page.locator("[data-item]", has_not_text="unhelped").locator(".chip")).to_have_text(
        ["2 repairs", "1 trimmed", "1 fallback"]
    )
    page.get_by_role("link", name="helped", exact=True).click()
    expect(page.locator(".call .chip")).to_have_text(["fallback to http://spare", "3 results trimmed", "2 repairs"])


@pytest.mark.parametrize("path", ["/", "/sessions/example", "/prompts"])
def test_times_have_a_zone(lab, page, path):
    page.goto(lab.proxy.url + path)
    after_times = re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d(.{0,4})", page.locator("main").inner_text())
    assert after_times
    assert all(re.match(r" ([A-Z]{3}|[+-]\d\d)", text) for text in after_times)
