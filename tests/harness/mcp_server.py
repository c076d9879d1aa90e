"""An MCP server on standard input and output: `mcp_server.py INSTRUCTIONS TOOL...`."""

import json
import sys


def result_of(request, instructions, tools):
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "made-up", "version": "1"},
                "instructions": instructions,
            }
        case "tools/list":
            schema = {"type": "object", "properties": {"query": {"type": "string"}}}
            return {"tools": [{"name": name, "description": f"Does {name}.", "inputSchema": schema} for name in tools]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = result_of(request, sys.argv[1], sys.argv[2:])
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
