"""A real Ollama's parser fails on a real model's tool call, and the model is asked again."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.harness import Proxy
from tests.harness.real_servers import MODEL, TURNS
from tests.harness.sdks import SDKS
from tests.relay.lab import notes_of, recorded


@contextmanager
def breaking_its_first_call(ollama, said):
    """The model goes on with a prompt of nothing but broken calls, until the conversation is longer."""
    broken = f"{said}<tool_call>a<b</tool_call>\n" * 10
    template = "{{ if gt (len .Messages) 2 }}" + TURNS + "{{ else }}" + broken + "{{ end }}"
    parameters = "PARAMETER num_thread 1\nPARAMETER num_predict 20\nPARAMETER repeat_penalty 1"
    modelfile = ollama.folder / "broken.Modelfile"
    modelfile.write_text(f'FROM {MODEL}\nTEMPLATE """{template}"""\nPARSER qwen3-coder\n{parameters}\n')
    subprocess.run(
        [ollama.program, "create", "broken", "-f", modelfile], env=ollama.env, check=True, capture_output=True
    )
    try:
        yield "broken"
    finally:
        subprocess.run([ollama.program, "rm", "broken"], env=ollama.env, check=True, capture_output=True)


@pytest.mark.parametrize(("said", "status"), [("", 500), ("Reading.\n", 200)], ids=["at once", "in mid-stream"])
def test_the_model_hears_of_a_call_that_ollama_cannot_parse(real_server, said, status):
    ollama = real_server("Ollama")
    with breaking_its_first_call(ollama, said) as model:
        for dialect in ("chat", "messages", "responses"):
            flags = ["--upstream-dialect", dialect, "--model", model, "--tool-calls", "native"]
            with Proxy("--upstream", ollama.url, *flags) as proxy:
                SDKS["gemini"](proxy.url).ask(model, True)
                [record] = recorded(proxy)
            assert [attempt.status for attempt in record.detail.attempts] == [status, 200], dialect
            assert record.call.outcome == "ok" and "could not parse" in notes_of(record)
