"""The code blocks of a page, and what each asks of a reader. Words after a block's language are not rendered.

```sh                     commands, which must succeed
```sh exit=3              commands, of which the last must end so
```sh background          a server, which is ready once it has printed what is shown, and stays up
```text                   some of the lines that the commands before it print, in order; `...` stands for any text
```toml                   in any other language, a file to save under the name in its first line, `# NAME`
```sh not-run="WHY"       a block that the test cannot follow
"""

import re
import shlex
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

MARKS = {"exit", "background", "not-run"}
VOLATILE = re.compile(
    r"""
      \d{4}-\d\d-\d\d | \d\d:\d\d(:\d\d)?            # a date, a time of day
    | \d[\d,.]*\ ?(ms|s|[kMG]B)\b                     # a duration, a size
    | (\d{8}-\d{6})?-[0-9a-f]{6}\b | \b[0-9a-f]{24}\b  # a session's name and id
    | (?<=127\.0\.0\.1:)\d+(?=/sessions/)             # the viewer's port
    | \#{2,} | [─●┼│][─●┼│\ ]*                        # a chart, whose figures stand beside it
    """,
    re.VERBOSE,
)
FIGURE = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?%?)")
TOLERANCE = 0.05  # an agent tells the model its folder and the date, so counts of tokens differ a little


@dataclass
class Block:
    line: int
    language: str
    text: str
    marks: dict
    shown: list = field(default_factory=list)

    @property
    def file_name(self):
        named = re.match(r"# (\S+)\n", self.text)
        return named and named[1]


def blocks_of(markdown):
    blocks = []
    for token in MarkdownIt().parse(markdown):
        if token.type not in ("fence", "code_block"):
            continue
        line = token.map[0] + 1
        assert token.info, f"line {line}: this block has no language"
        language, *words = shlex.split(token.info)
        marks = dict(word.partition("=")[::2] for word in words)
        assert set(marks) <= MARKS, f"line {line}: unknown marks {marks}"
        if language == "text":
            follows_commands = blocks and blocks[-1].language == "sh" and "not-run" not in blocks[-1].marks
            assert follows_commands, f"line {line}: this output follows no commands that are run"
            blocks[-1].shown += [each for each in token.content.splitlines() if each.strip() not in ("", "...")]
        else:
            block = Block(line, language, token.content, marks)
            can_follow = language == "sh" or block.file_name
            assert can_follow or "not-run" in marks, f"line {line}: this block names no file, and is not marked"
            blocks.append(block)
    return blocks


def first_missing(shown, printed):
    """The first of the shown lines that was not printed after the one before it, or None."""
    lines = iter(printed.splitlines())
    return next((each for each in shown if not any(is_same(each, line) for line in lines)), None)


def is_same(shown, printed):
    shown, printed = (VOLATILE.sub("~", " ".join(line.split())) for line in (shown, printed))
    pieces = FIGURE.split(shown)
    words, figures = pieces[::2], pieces[1::2]
    pattern = FIGURE.pattern.join(re.escape(each).replace(re.escape("..."), ".*?") for each in words)
    match = re.fullmatch(pattern, printed)
    return bool(match) and all(map(is_near, figures, match.groups()))


def is_near(shown, printed):
    expected, found = (float(each.replace(",", "").removesuffix("%")) for each in (shown, printed))
    rounding = 1 if shown.endswith("%") else 0
    return abs(expected - found) <= max(TOLERANCE * expected, rounding)
