"""What tests need from the machine, and what their child processes may see of it."""

import os
import socket
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NOT_QUICK = "not in the quick tier"
quick_tier = False  # tests/tiers.py sets it


def need(condition, reason):
    """Skip for want of something, except where everything is meant to be installed. The quick tier always skips."""
    if quick_tier:
        pytest.skip(f"{NOT_QUICK}: needs {reason}", allow_module_level=True)
    if condition:
        return
    if os.environ.get("SHIMTAP_TEST_REQUIRE_ALL") == "1":
        pytest.fail(f"needs {reason}", pytrace=False)
    pytest.skip(f"needs {reason}", allow_module_level=True)


def loopback_only():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def clean_env(home):
    """No key, proxy setting or configuration of whoever runs the tests."""
    Path(home).mkdir(parents=True, exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "TERM": "dumb"}
