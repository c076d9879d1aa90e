"""A version of shimtap that nobody has to remember to raise."""

import secrets
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
from xxhash import xxh3_128

import proxy
import shims


@cache
def code_version() -> str:
    """A digest of all the source, and of the release of the price list."""
    digest = xxh3_128(version("genai-prices").encode())
    started_at = psutil.Process().create_time()
    for package in (proxy, shims):
        for file in sorted(Path(package.__path__[0]).rglob("*.py"), key=str):
            try:
                digest.update(file.read_bytes())
                is_newer = file.stat().st_ctime > started_at
            except OSError:  # an editor's link to nowhere
                continue
            if is_newer:  # upgraded under a running server, whose code is then not what the files say
                return secrets.token_hex(16)
    return digest.hexdigest()
