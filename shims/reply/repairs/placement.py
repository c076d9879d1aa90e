"""Whether a written call may begin where a model's text has got to.

Chat templates put a call at the start of a line, or straight after the model's last word. So the places that are
allowed are listed here, and any other makes it text. Most quotations are told by the words that follow them, which
`written_calls` checks. Only a code block and a thought need following, since a reply may stop inside one.
"""

import re

from shims.reply.repairs import thoughts

_BEFORE_A_CALL = re.compile(
    r" {0,3}"  # nothing on its line
    r"| {0,3}[^\W\d_].*(?:[\w.!?:\u2026\u3002\uff01\uff1a\uff1f]|[.!?] )"  # the end of a line of prose
    r"|.*<\|end\|>"  # the end of one of gpt-oss's messages
)
_OPENS_A_FENCE = re.compile(r"\s*+(~{3,}+).*|[^`]*+(`{3,}+)[^`]*+")
_SEPARATORS = " \t\r\n,;"
_ENDS_OF_MARKUP = (">", "}", "]", "")


class Placement:
    """Follows text that arrives in pieces. It is read once, and only when someone asks, as most replies never do."""

    def __init__(self) -> None:
        self._unread: list[str] = []
        self._fence = ""  # what closes the code block that is open
        self._in_thought = False
        self._after_markup = False  # of a call that is not taken

    def feed(self, text: str) -> None:
        self._unread.append(text)

    def skip_call(self) -> None:
        """A call that is not taken has gone by."""
        self._after_markup = True

    def allows_call(self) -> bool:
        """Whether a call may begin with the next character."""
        *thought, text = thoughts.END.split("".join(self._unread))
        self._unread = []
        if thought:  # its end also ends whatever it left open
            self._fence, self._in_thought, self._after_markup = "", False, False
        *lines, last = text.split("\n")
        for line in (*lines, last):
            self._read(line)
        # The inner tags of a call that is not taken, and the calls listed after it, begin lines too.
        goes_on = self._after_markup and text.rstrip(_SEPARATORS)[-1:] in _ENDS_OF_MARKUP
        is_allowed = not (self._fence or self._in_thought or goes_on) and bool(_BEFORE_A_CALL.fullmatch(last))
        self._after_markup = not is_allowed
        return is_allowed

    def _read(self, line: str) -> None:
        bare = line.strip()
        if self._fence:
            if bare.startswith(self._fence) and not bare.strip(self._fence):
                self._fence = ""
        elif thoughts.START.match(bare):
            self._in_thought = True
        elif opened := _OPENS_A_FENCE.fullmatch(line):
            self._fence = opened[1] or opened[2]
