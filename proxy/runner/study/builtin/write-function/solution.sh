cat >durations.py <<'PY'
import re


def parse(text):
    found = re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?", text)
    if not (text and found):
        raise ValueError(text)
    hours, minutes, seconds = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + seconds
PY
