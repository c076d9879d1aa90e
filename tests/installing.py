"""Building and installing this checkout, with no network."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.harness.environment import ROOT


def build(kind, folder):
    """Returns the file of the `wheel` or the `sdist`."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder], cwd=ROOT, check=True)
    [built] = folder.glob("shimtap-*")
    return built


def install(folder, *source):
    """Makes a virtual environment with shimtap, which borrows our libraries but cannot see the checkout.

    Returns its folder of programs.
    """
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", "--no-cache-dir"]
    pip = [folder / "bin/python", "-m", "pip", "--isolated", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", *offline, *source], cwd=folder, check=True)
    return folder / "bin"
