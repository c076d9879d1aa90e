"""The floor for our stack: uvicorn in, aiohttp out, and nothing in between.

Usage: python -m bench.bare_relay PORT UPSTREAM_URL
"""

import functools
import sys

import aiohttp
import uvicorn


@functools.cache
def client() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(sys.argv[2], connector=aiohttp.TCPConnector(limit=0))


async def app(scope, receive, send) -> None:
    pieces = [await receive()]
    while pieces[-1].get("more_body"):
        pieces.append(await receive())
    async with client().post(scope["path"], data=b"".join(piece["body"] for piece in pieces)) as response:
        await send({"type": "http.response.start", "status": response.status, "headers": []})
        async for data in response.content.iter_any():
            await send({"type": "http.response.body", "body": data, "more_body": True})
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", log_level="error")
