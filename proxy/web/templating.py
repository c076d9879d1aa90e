"""Templates, and the filters that they use."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from xxhash import xxh3_64_hexdigest

from proxy import __version__, wording
from proxy.analysis.session.breakdown import LABELS
from proxy.analysis.session.report import Attachment
from proxy.terminal import one_line, printable
from proxy.web import charts
from proxy.web.json_tree import json_tree
from shims.jsonio import dumps_text, parse_object

STATIC = Path(__file__).with_name("static")

# In their URLs, so that a browser can keep them for good.
_STATIC_DIGEST = xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(STATIC.glob("viewer.*"))))
_PREVIEW_LINES, _PREVIEW_CHARACTERS = 7, 560
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # not SVG, which is a document
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")
_FENCED = re.compile(r"^```[^\n`]*\n([\s\S]*?)(?:\n```[ \t]*$\n?|\Z)", re.MULTILINE)
_INLINE = re.compile(r"`([^`\n]{1,300})`|\*\*([^*\n]{1,300})\*\*|^#{1,4} (.+)", re.MULTILINE)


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


def _prose(text: str) -> Markup:
    """Code and emphasis from Markdown. Links, images and HTML stay as they were written."""

    def inline(match: re.Match[str]) -> str:
        return f"<code>{match[1]}</code>" if match[1] else f"<strong>{match[2] or match[3]}</strong>"

    pieces = _FENCED.split(str(escape(text.strip())))
    return Markup("".join(f"<pre>{p}</pre>" if at % 2 else _INLINE.sub(inline, p) for at, p in enumerate(pieces)))


def _image_source(attachment: Attachment) -> str | None:
    data = attachment.data.replace("-", "+").replace("_", "/")
    return (
        f"data:{attachment.mime};base64,{data}" if attachment.mime in _IMAGE_TYPES and _BASE64.fullmatch(data) else None
    )


def _arguments(text: str) -> list[tuple[str, str]]:
    if (arguments := parse_object(text)) is None:
        return [("", text)]
    return [(name, value if isinstance(value, str) else dumps_text(value)) for name, value in arguments.items()]


def _when(moment: datetime | int) -> str:
    local = datetime.fromtimestamp(moment / 1000) if isinstance(moment, int) else moment.astimezone()
    return f"{local:%Y-%m-%d %H:%M}"


_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(
    charts=charts, LABELS=LABELS, VERSION=__version__, STATIC_DIGEST=_STATIC_DIGEST, embedded=None, pulse=None
)
_environment.filters.update(
    {name: getattr(wording, name) for name in ("number", "counted", "duration", "dollars", "percent", "size")},
    purpose=wording.purpose_name,
    some_of=wording.some_of,
    one_line=one_line,
    preview=_preview,
    prose=_prose,
    image_source=_image_source,
    arguments=_arguments,
    json_tree=json_tree,
    when=_when,
)
