"""The clients. Every reply is checked, so that a fast failure cannot pass for speed."""

import asyncio
import re
import statistics
import time

import aiohttp
import uvloop

from bench.targets import KEY
from bench.upstream import CHUNKS

_RAMP_S = 0.33
_HEADERS = {"content-type": "application/json", "x-goog-api-key": KEY, "authorization": f"Bearer {KEY}"}


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(headers=_HEADERS, connector=aiohttp.TCPConnector(limit=0))


async def _call(session: aiohttp.ClientSession, url: str, body: bytes) -> float:
    began = time.perf_counter()
    async with session.post(url, data=body) as response:
        reply = await response.read()
    if response.status != 200 or b"THE-END" not in reply:
        raise RuntimeError(f"{url} answered {response.status}: {reply[-500:]!r}")
    return (time.perf_counter() - began) * 1000


def timings(url: str, bodies: list[bytes], clients: int = 1) -> tuple[list[float], float]:
    """Milliseconds to the last byte of each call, and calls a second. Each client sends its own run of the bodies."""

    async def client(session: aiohttp.ClientSession, number: int) -> list[float]:
        own = bodies[number * len(bodies) // clients : (number + 1) * len(bodies) // clients]
        return [await _call(session, url, body) for body in own]

    async def together() -> tuple[list[float], float]:
        async with _session() as session:
            began = time.perf_counter()
            each = await asyncio.gather(*(client(session, number) for number in range(clients)))
            return [ms for own in each for ms in own], len(bodies) / (time.perf_counter() - began)

    return uvloop.run(together())


def median_ms(url: str, bodies: list[bytes]) -> float:
    return statistics.median(timings(url, bodies)[0])


def chunk_delays(url: str, bodies: list[bytes]) -> list[float]:
    """For paced replies, all at once: ms from the upstream's writing each chunk to the client's reading it."""

    async def read(session: aiohttp.ClientSession, number: int) -> list[float]:
        await asyncio.sleep(_RAMP_S * number / len(bodies))  # real streams do not write in step
        delays = []
        async with session.post(url, data=bodies[number]) as response:
            async for data in response.content.iter_any():
                now = time.monotonic_ns() // 1000
                delays += [(now - int(sent)) / 1000 for sent in re.findall(rb"@(\d{15})@", data)]
        if len(delays) != CHUNKS - 1:
            raise RuntimeError(f"{url} passed on {len(delays)} of {CHUNKS - 1} chunks")
        return delays

    async def together() -> list[float]:
        async with _session() as session:
            each = await asyncio.gather(*(read(session, number) for number in range(len(bodies))))
        return [delay for delays in each for delay in delays]

    return uvloop.run(together())
