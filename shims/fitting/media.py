"""Images and files, between data URLs, links and base64."""

from base64 import b64decode, b64encode
from urllib.parse import unquote_to_bytes

from shims.model import Media, Text
from shims.notes import Notes

_MIME_BY_SUFFIX = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "pdf": "application/pdf",
    "txt": "text/plain",
    "mp3": "audio/mpeg",
    "wav": "audio/wav",
    "mp4": "video/mp4",
}
ENCRYPTED_SUMMARY = "earlier conversation, compacted and encrypted by OpenAI"
_URL_SAFE = str.maketrans("-_", "+/")


def guess_mime(name: str, default: str) -> str:
    return _MIME_BY_SUFFIX.get(name.partition("?")[0].rpartition(".")[2].lower(), default)


def from_url(url: str, default_mime: str, name: str = "") -> Media:
    if not url.startswith("data:"):
        return Media(guess_mime(url, default_mime), url=url, name=name)
    head, _, data = url[5:].partition(",")
    if not head.endswith(";base64"):
        data = b64encode(unquote_to_bytes(data.encode(errors="replace"))).decode()
    return Media(head.partition(";")[0] or default_mime, data, name=name)


def from_file_data(data: str, name: str) -> Media:
    """OpenAI's `file_data`: a data URL, or bare base64."""
    mime = guess_mime(name, "application/pdf")
    return from_url(data, mime, name) if data.startswith("data:") else Media(mime, data, name=name)


def standard_base64(data: str) -> str:
    """Google's SDKs write the URL-safe alphabet, which other providers refuse."""
    if "-" in data or "_" in data:
        data = data.translate(_URL_SAFE)
    return data + "=" * (-len(data) % 4) if "\n" not in data else data


def to_url(media: Media) -> str:
    return media.url or f"data:{media.mime};base64,{media.data}"


def is_image(media: Media) -> bool:
    return media.mime.startswith("image/")


def as_text(media: Media, notes: Notes) -> Text:
    """What stands in for media that the upstream cannot take: a text file's text, or a marked gap."""
    if media.data and (media.mime.startswith("text/") or media.mime == "application/json"):
        try:
            text = b64decode(media.data).decode()
        except ValueError:
            pass
        else:
            notes.add("repaired", f"{media.mime} file sent as text")
            return Text(text)
    return gap(f"{media.mime} {_form_of(media)}", notes, media.url or media.name)


def _form_of(media: Media) -> str:
    if media.file_id:
        return "file held by another provider"
    return "link" if media.url else "file"


def gap(what: str, notes: Notes, where: str = "") -> Text:
    """Tell the model that something is missing, so that it does not answer as if it had seen it."""
    notes.add("dropped", f"{what}, which the upstream cannot take")
    return Text(gap_text(what, where))


def gap_text(what: str, where: str = "") -> str:
    place = f": {where}" if where else ""
    return f"[shimtap: {what} left out{place}]"


def is_gap(text: str) -> bool:
    return text.startswith("[shimtap: ") and text.endswith(" left out]") and "\n" not in text
