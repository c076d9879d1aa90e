"""Mask well-known shapes of secret in content, before a session leaves the machine."""

import re

from proxy.records import Detail, Record, Session
from shims.jsonio import dumps, loads_as
from shims.notes import Note

MASK_MARK = "[masked:"

# Each begins with fixed text, and holds no quote, so that it can be replaced inside JSON.
_SHAPES = {
    "private-key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:[\w\s+/=:,>|→-]|\\{1,8}[nrt/]){40,20000}?"
    r"-----END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----",
    "api-key": r"sk-(?=[\w-]*\d|ant-|proj-)[\w-]{20,}|gsk_\w{30,}|xai-[A-Za-z0-9]{30,}|csk-\w{30,}|hf_[A-Za-z0-9]{30,}",
    "google-key": r"AIza[\w-]{30,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{20,}",
    "aws-key": r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9+/])",
    "github-token": r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    "gitlab-token": r"glpat-[\w-]{20,}",
    "slack-token": r"xox[abeprs]-[\w-]{10,}",
    "stripe-key": r"[sr]k_(?:live|test)_\w{16,}",
    "package-token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}",
    "jwt": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
}
# Not in the middle of a word or of base64, though it may follow an escaped line end.
_START = r"(?:(?<![\w+-])|(?<=\\[nrt]))"
_ANY_SHAPE = "|".join(f"({shape})" for shape in _SHAPES.values())
_IN_CONTEXT = (
    r"(?<=://)[\w.%+-]{0,64}:([\w.%+~!$*=-]{3,128})(?=@[\w.-])"  # a password in a URL
    r"|(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY)[\\\"' ]{0,5}[=:][\\\"' ]{0,5}([A-Za-z0-9+/]{40})"
)
_SECRET = re.compile(f"{_START}(?:{_ANY_SHAPE}|{_IN_CONTEXT})".encode())
_NAMES = ["", *_SHAPES, "password", "aws-secret"]  # by group


class Masking:
    def __init__(self) -> None:
        self._found: set[bytes] = set()

    @property
    def count(self) -> int:
        """Of distinct secrets."""
        return len(self._found)

    def data(self, data: bytes) -> bytes:
        return _SECRET.sub(self._replacement, data)

    def _replacement(self, match: re.Match[bytes]) -> bytes:
        group = match.lastindex or 0
        self._found.add(re.sub(rb"\\+[nrt]?|\s", b"", match[group]))
        return match.string[match.start() : match.start(group)] + f"{MASK_MARK}{_NAMES[group]}]".encode()

    def session(self, session: Session) -> Session:
        return loads_as(self.data(dumps(session)), Session)

    def record(self, record: Record) -> Record:
        detail = loads_as(self.data(dumps(record.detail)), Detail)
        bodies = {slot: self.data(body) for slot, body in record.bodies.items()}
        if record.call.stream and detail.reply != record.detail.reply:
            # A stream spells a secret in pieces that no pattern finds. Replay writes the masked reply out instead.
            bodies = {slot: body for slot, body in bodies.items() if "response" not in slot}
            detail.notes.append(Note("dropped", "the reply's bytes from the export, since they spell out a secret"))
        return Record(loads_as(self.data(dumps(record.call)), type(record.call)), detail, bodies)


def mask_text(text: str) -> str:
    return Masking().data(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
