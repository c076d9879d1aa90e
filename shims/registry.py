"""The dialects that exist."""

from shims.dialect import Dialect
from shims.dialects import chat, gemini, messages, responses

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (gemini.DIALECT, chat.DIALECT, messages.DIALECT, responses.DIALECT)
}
