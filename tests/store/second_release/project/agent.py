"""agent.py PROMPT: reads the chapters that its model asks for, and writes the model's answer to answer.txt."""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

PARAMETERS = {"type": "object", "properties": {"chapter": {"type": "integer"}}, "required": ["chapter"]}
TOOL = {"type": "function", "function": {"name": "read", "description": "Read a chapter.", "parameters": PARAMETERS}}


def ask(messages):
    body = {"model": "m", "messages": messages, "tools": [TOOL], "max_tokens": 500}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), {"content-type": "application/json"})) as response:
        return json.load(response)["choices"][0]["message"]


messages = [{"role": "system", "content": "You read books."}, {"role": "user", "content": sys.argv[1]}]
while (reply := ask(messages)).get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        chapter = json.loads(call["function"]["arguments"])["chapter"]
        text = "".join(f"Line {line} of chapter {chapter} tells of the sea.\n" for line in range(100))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
print(reply["content"])
Path("answer.txt").write_text(reply["content"])
