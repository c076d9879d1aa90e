"""A very small agent with two read-only tools. It needs only Python, and speaks chat completions."""

import json
import os
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

SHOP = Path(__file__).parent / "shop"
SYSTEM = "You help to run a small shop. Look at its files before you answer, and be brief."
QUESTION = "Which orders can we not fill from stock?"


def tool(name: str, description: str, /, **properties: dict) -> dict:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool("list_files", "List the shop's files."),
    tool("read_file", "Read one of the shop's files.", name={"type": "string"}),
]


def run_tool(name: str, arguments: dict) -> str:
    files = {path.name: path for path in sorted(SHOP.iterdir())}
    if name == "list_files":
        return "\n".join(files)
    return files[arguments["name"]].read_text() if arguments.get("name") in files else "Error: no such file"


def ask(messages: list[dict]) -> dict:
    body = json.dumps({"model": "example-model", "messages": messages, "tools": TOOLS}).encode()
    key = os.environ.get("OPENAI_API_KEY", "none")
    headers = {"content-type": "application/json", "authorization": f"Bearer {key}", "user-agent": "example-agent/1.0"}
    try:
        with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as response:
            return json.load(response)["choices"][0]["message"]
    except HTTPError as error:
        sys.exit(f"The model answered {error.code}: {error.read().decode()}")


def main() -> None:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": " ".join(sys.argv[1:]) or QUESTION}]
    while (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            print(f"> {name} {arguments}")
            result = run_tool(name, json.loads(arguments))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    print(reply["content"])


if __name__ == "__main__":
    main()
