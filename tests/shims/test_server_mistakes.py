"""A call that the server itself could not parse is the model's mistake. An outage or a broken connection is not."""

import pytest

from shims.errors import failures
from shims.errors.mistakes import mistake_in
from shims.model import Failure, Message, Request, ToolCall
from shims.reply.repairs import RepairContext
from tests.harness import Say
from tests.harness.local_servers import unparsed_call
from tests.harness.replies import Unparsed
from tests.harness.seeds import spoken
from tests.harness.wire import data_event
from tests.shims.pipeline import carry, delta
from tests.shims.sloppy import TOOLS, repaired

WITH_TOOLS = Request("m", tools=TOOLS, stream=True)
BAD_ARGUMENTS = "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101] parse error at line 1"


def failure(status, message, **fields):
    return failures.from_doc({"error": {"message": message, **fields}}, status)


@pytest.mark.parametrize(
    ("error", "written"),
    [
        (failure(500, "error parsing tool call: raw='{'a': 1\n', err=invalid character"), "{'a': 1\n"),
        (failure(500, "error parsing tool call: raw='prompt is too long', err=x"), "prompt is too long"),
        (failure(500, "error parsing tool call: raw='" + "a" * 5000), "a" * 3970),
        (failure(500, "error parsing tool call: unexpected end of JSON input"), ""),
        (failure(500, "XML syntax error on line 3: element <parameter> closed by </function>"), ""),
        (failure(500, "EOF"), ""),
        (failure(500, "failed to parse JSON: unexpected end of JSON input"), ""),
        (failure(500, "invalid character '\\n' in string literal"), ""),
        (failure(500, 'llama-server returned invalid tool call arguments for "f": EOF'), ""),
        (failure(500, "Failed to parse input at pos 12: <tool_call>{"), "<tool_call>{"),
        (failure(500, "The model produced output that does not match the expected peg-native format"), ""),
        (failure(500, "Invalid diff: now finding less tool calls!"), ""),
        (failure(500, f"litellm.InternalServerError: OpenAIException - {BAD_ARGUMENTS}"), ""),
        (failure(400, "Failed to call a function.", code="tool_use_failed"), ""),
    ],
    ids=lambda value: getattr(value, "message", "")[:30],
)
def test_a_parsers_error_is_a_mistake_if_the_request_has_tools(error, written):
    assert mistake_in(error, WITH_TOOLS, bare_errors=True).written == written
    assert mistake_in(error, Request("m"), bare_errors=True) is None


@pytest.mark.parametrize(
    "error",
    [
        failure(500, "llama runner process has terminated: exit status 2"),
        failure(500, "invalid character '<' looking for beginning of value"),
        failure(500, "Failed to parse messages: Missing tool call type"),
        failure(500, 'POST predict: Post "/completion": EOF'),
        failure(500, "Context size has been exceeded."),
        failure(400, "invalid tool call arguments"),
    ],
)
def test_other_errors_are_no_mistake(error):
    assert mistake_in(error, WITH_TOOLS) is None


def test_a_broken_call_in_the_history_is_not_this_replys_mistake():
    request = Request("m", messages=[Message("assistant", [ToolCall("a", "Note", "{")])], tools=TOOLS)
    assert mistake_in(failure(500, BAD_ARGUMENTS), request) is None


def stream_of(server, dialect):
    chunks = [frame + b"\n\n" for frame in spoken(dialect, Say("Reading."), "sse").split(b"\n\n")]
    return unparsed_call(Unparsed(server, text="Reading."), chunks, dialect, stream=True).chunks


@pytest.mark.parametrize("client", ["gemini", "chat"])
@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
@pytest.mark.parametrize("server", ["ollama", "llama.cpp"])
def test_a_stream_that_fails_at_a_call_ends_in_a_mistake(server, dialect, client):
    given = RepairContext(hides_errors=server == "ollama" and dialect != "chat")
    carried = repaired(stream_of(server, dialect), client, upstream=dialect, given=given)
    assert "could not parse" in carried.reply.end.mistake.why
    assert (carried.reply.message.text, carried.error.kind) == ("Reading.", "final")
    without_tools = repaired(stream_of(server, dialect), client, upstream=dialect, given=given, tools=[])
    assert without_tools.reply.end.failure.status >= 500
    assert carry(dialect, client, stream_of(server, dialect), request=WITH_TOOLS).error.status >= 500


def test_an_older_llama_cpp_has_a_field_of_its_own_for_the_error():
    error = b'error: {"code":500,"message":"Failed to parse input at pos 3: {","type":"server_error"}\n\n'
    assert repaired([delta(content="Hi"), error]).reply.end.mistake.written == "{"


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
def test_a_stream_that_really_broke_stays_a_cut(dialect):
    def end_of(reads, broken=None, hides_errors=True):
        given = RepairContext(hides_errors=hides_errors)
        return carry(dialect, "gemini", reads, request=WITH_TOOLS, repairs=given, broken=broken).error.kind

    reads = stream_of("ollama", dialect)
    assert end_of(reads, Failure(502, "the connection was reset", "cut")) == "cut"
    assert end_of([*reads, b'data: {"cho']) == "cut"
    assert end_of([b""]) == "cut"
    assert end_of([*reads[:-1], data_event(delta(content=""))], hides_errors=False) == "cut"
