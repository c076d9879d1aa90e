"""bubblewrap, and podman with the store that .ci/make_image fills."""

import shutil

from .environment import ROOT, loopback_only, need

IMAGES = ROOT / ".venv-images"
STAND_IN = "localhost/stand-in"  # Debian with bash and Python, and no Node


def sandbox_env(kind):
    """What a command needs on top of a clean environment."""
    need(shutil.which(kind), kind)
    need(loopback_only(), "loopback as the only network, which scripts/test arranges on Linux")
    if kind == "bwrap":
        return {}
    need((IMAGES / "storage.conf").exists(), "the stand-in image, which .ci/run makes")
    return {"CONTAINERS_CONF": str(IMAGES / "containers.conf"), "CONTAINERS_STORAGE_CONF": str(IMAGES / "storage.conf")}
