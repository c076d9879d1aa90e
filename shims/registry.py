"""The dialects that exist."""

from shims import chat, gemini, messages, responses
from shims.dialect import Dialect

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (gemini.DIALECT, chat.DIALECT, messages.DIALECT, responses.DIALECT)
}
