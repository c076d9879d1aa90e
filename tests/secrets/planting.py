"""Made-up keys, and the surroundings in which agents meet them."""

import json
import re
import string
from urllib.parse import quote, unquote

ALNUM = string.ascii_letters + string.digits


def letters(noise, count, alphabet=ALNUM):
    return "".join(noise.choices(alphabet, k=count))


def new_key(noise):
    """A key, and the part of it that must never be readable."""
    prefix, length, alphabet = noise.choice(
        [
            ("sk-proj-7Q", 60, ALNUM + "-_"),
            ("sk-ant-api03-A", 90, ALNUM + "-_"),
            ("sk-or-v1-0", 63, "0123456789abcdef"),
            ("sk-4", 31, "0123456789abcdef"),
            ("AIza", 35, ALNUM + "-_"),
            ("AKIA", 16, string.ascii_uppercase + "234567"),
            ("ghp_", 36, ALNUM),
            ("github_pat_", 82, ALNUM + "_"),
            ("gsk_", 52, ALNUM),
            ("hf_", 34, string.ascii_letters),
            ("npm_", 36, ALNUM),
            ("xoxb-", 40, ALNUM),
            ("sk_live_", 24, ALNUM),
            ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.", 43, ALNUM + "-_"),
        ]
    )
    body = letters(noise, length, alphabet)
    return prefix + body, body[-14:]


def new_private_key(noise):
    """Whole or cut at either end, with something before and after each line; and its lines."""
    lines = [letters(noise, 64, ALNUM + "+/") for _ in range(noise.randint(2, 6))]
    name = noise.choice(["", "RSA ", "OPENSSH ", "ENCRYPTED "]) + "PRIVATE KEY"
    block = [f"-----BEGIN {name}-----", *lines, "c2hvcnQ=", f"-----END {name}-----"]
    block = noise.choice([block, block, block[:-2], block[1:]])
    line = noise.choice(
        ["{1}", "+{1}", "-{1}", "# {1}", "> {1}", "{0:6}\t{1}", "{0}→{1}", "certs/k.pem:{0}:{1}", "{1}\r",
         "\x1b[32m+{1}\x1b[m", '    "{1}\\n" +', "    '{1}',"]
    )  # fmt: skip
    return "\n".join(line.format(*numbered) for numbered in enumerate(block, 1)), [line[20:40] for line in lines]


SURROUNDINGS = [
    "{}", "+{}", "-{}", "+KEY={}\n", "a\n{}\nb", "\t{}\t", "${{KEY:-{}}}", "Bearer%20{}", "?k%3D{}%26x", "“{}”",
    "\u2018{}\u2019", "密钥{}是", "🔑{}", "\x1b[31m{}\x1b[0m", "text\x1b[1;32m{}\x1b[0m.",
    "\x1b[01;31m\x1b[K{}\x1b[m\x1b[K", "\\033[31m{} ",
    '"{}"', "'{}'", "`{}`", "**{}**", "_{} ", "({})", "[{}]", "<b>{}</b>", "&quot;{}&quot;", "C:\\keys\\{} ", "/{}/",
    "--key={} ", "old-{} ", "x,{},y", "\0{}\0", "\u00a0{}\u200b", '{{"a":[{{"k":"{}"}},{{}}]}}', "-" * 120 + "{} ",
]  # fmt: skip


def every_character_escaped(text):
    return "".join(c if ord(c) > 0xFFFF else f"\\u{ord(c):04x}" for c in text)


WRAPPINGS = [
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: json.dumps(text).replace("/", "\\/").replace("+", "\\u002B"),
    lambda text: quote(text, safe=""),
    every_character_escaped,
    repr,
]


def readable(text):
    """As someone would read it who undoes every escape."""
    for _ in range(5):
        text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), unquote(text))
    return text.replace("\\", "")


def planted(noise):
    """A text with one secret in it, and the parts of that which must never be readable."""
    if noise.random() < 0.2:
        text, parts = new_private_key(noise)
    else:
        key, part = new_key(noise)
        around = noise.choice(SURROUNDINGS)
        if noise.random() < 0.1 and not around.startswith("text"):  # as grep shows a match
            key = f"\x1b[01;31m{key[:3]}\x1b[m{key[3:]}"
        text, parts = around.format(key), [part]
    for wrap in noise.choices(WRAPPINGS, k=noise.choice([0, 0, 1, 2])):
        text = wrap(text)
    return text, parts
