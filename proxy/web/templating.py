"""Templates, and the filters that they use."""

import re
import shlex
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from xxhash import xxh3_64_hexdigest

from proxy import __version__
from proxy.base import wording
from proxy.base.asked_again import was_asked_again
from proxy.base.terminal import one_line, printable
from proxy.reports.analysis.session.actions import argument_texts
from proxy.reports.analysis.session.added_text import Attachment
from proxy.reports.analysis.session.breakdown import LABELS
from proxy.reports.rendering import costs, phrases
from proxy.reports.rendering.evidence import evidence_parts
from proxy.reports.rendering.sessions import token_total
from proxy.web import charts, markdown
from proxy.web.json_tree import json_tree

STATIC = Path(__file__).with_name("static")

# In their URLs, so that a browser can keep them for good.
_STATIC_DIGEST = xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(STATIC.glob("viewer.*"))))
_PREVIEW_LINES = 7
_PREVIEW_CHARACTERS = 560
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # not SVG, which is a document
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")


def content_policy(style: str, script: str) -> str:
    return f"default-src 'none'; style-src {style}; script-src {script}; img-src data:; base-uri 'none'"


def render(template: str, **values: Any) -> str:
    """Control characters and lone surrogates come out as their escapes."""
    return printable(_environment.get_template(template).render(values))


def _preview(text: str) -> str | None:
    """The start of a long text. None if folding would hide too little to be worth a click."""
    if len(text) <= 1.5 * _PREVIEW_CHARACTERS and text.count("\n") <= _PREVIEW_LINES + 4:
        return None
    return "\n".join(text[:_PREVIEW_CHARACTERS].split("\n")[:_PREVIEW_LINES])


def _with_code(message: str) -> Markup:
    """One of our own messages, in which commands stand between backticks."""
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))


def _command(text: str) -> Markup:
    """A browser would break a line after any hyphen, even within `--`."""
    return Markup(re.sub(r"\S+", r'<span class="word">\g<0></span>', str(escape(text))))


def _ends(text: str, limit: int) -> str:
    """Cut in the middle, since names often differ only at the end."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}…{text[-limit // 2 :]}"


def _image_source(attachment: Attachment) -> str | None:
    data = attachment.data.replace("-", "+").replace("_", "/")
    if attachment.mime in _IMAGE_TYPES and _BASE64.fullmatch(data):
        return f"data:{attachment.mime};base64,{data}"
    return None


def _when(moment: datetime | int) -> str:
    if isinstance(moment, int):
        moment = datetime.fromtimestamp(moment / 1000)
    return wording.local_time(moment)


_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(
    charts=charts,
    costs=costs,
    phrases=phrases,
    evidence_parts=evidence_parts,
    token_total=token_total,
    was_asked_again=was_asked_again,
    LABELS=LABELS,
    VERSION=__version__,
    STATIC_DIGEST=_STATIC_DIGEST,
    embedded=None,
    pulse=None,
)
_WORDING = ("number", "counted", "duration", "dollars", "percent", "size", "exact", "sentence", "some_of")
_environment.filters.update(
    {name: getattr(wording, name) for name in _WORDING},
    purpose=wording.purpose_name,
    one_line=one_line,
    shell_line=shlex.join,
    command=_command,
    ends=_ends,
    preview=_preview,
    markdown=markdown.rendered,
    with_code=_with_code,
    image_source=_image_source,
    arguments=argument_texts,
    json_tree=json_tree,
    when=_when,
)
