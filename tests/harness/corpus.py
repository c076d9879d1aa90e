"""Exchanges recorded from real providers. They are other projects' material, so they stay outside the repository."""

import json
import os
from pathlib import Path

import pytest

from .replies import Raw


class Exchange(dict):
    """One corpus file: `dialect`, `provider`, `stream`, `tags`, `request`, `response`, `expect`, and its `name`."""

    def reply(self):
        response = self["response"]
        return Raw(response["body"], response["status"], response["content_type"])


def load_corpus(*dialects):
    """The exchanges of these dialects, or of all. Without the corpus it skips the calling test or module."""
    if not os.environ.get("SHIMTAP_TEST_CORPUS"):
        pytest.skip("needs the corpus: set SHIMTAP_TEST_CORPUS to its folder", allow_module_level=True)
    return corpus_if_present(*dialects)


def corpus_if_present(*dialects):
    if not (folder := os.environ.get("SHIMTAP_TEST_CORPUS")):
        return []
    files = sorted(Path(folder).glob("*/*.json"))
    assert files, f"SHIMTAP_TEST_CORPUS: there is no corpus in {folder}"
    return [
        Exchange(json.loads(file.read_bytes()), name=f"{file.parent.name}/{file.stem}")
        for file in files
        if not dialects or file.parent.name in dialects
    ]
