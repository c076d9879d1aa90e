"""The built package holds all that it needs at run time."""

import subprocess
import sys
import zipfile

import httpx

from tests.harness import Proxy, Say, Upstream
from tests.harness.environment import ROOT


def test_the_wheel_does_the_main_job_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert {path.name.split("-")[0] for path in (tmp_path / "site").iterdir()} == {"proxy", "shims", "shimtap"}

    installed = {"PYTHONPATH": str(tmp_path / "site")}  # which comes before the checkout
    with Upstream("chat", [Say("Hello.")]) as upstream, Proxy("--upstream", upstream.url, env=installed) as proxy:
        body = {"contents": [{"parts": [{"text": "Hi!"}]}]}
        assert "Hello." in httpx.post(f"{proxy.url}/s/first/v1beta/models/m:generateContent", json=body).text
        assert "first" in httpx.get(proxy.url).text
        assert "Hello." in proxy.cli("export", "first", "--format", "html").stdout
