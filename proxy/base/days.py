"""Days as the user's clock has them. One lasts 23 or 25 hours when the clocks change, so none is counted in hours."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

_DAYS_AGO = re.compile(r"([0-9]{1,4})([dw])")
_FIRST_DAY, _LAST_DAY = date(1971, 1, 1), date(2999, 1, 1)  # every platform has a timestamp for these


def parse_day(text: str) -> date:
    """Raises ValueError."""
    word = text.strip().lower()
    if word == "today":
        return date.today()
    if ago := _DAYS_AGO.fullmatch(word):
        days_each = 7 if ago[2] == "w" else 1
        return date.today() - timedelta(int(ago[1]) * days_each)
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    raise ValueError(f"'{text}' is not a day; give a date such as 2026-03-31, today, or days ago as in 7d.")


def day_of(epoch_ms: int) -> date:
    return date.fromtimestamp(epoch_ms / 1000)


def start_ms(day: date) -> int:
    return int(datetime.combine(_within_range(day), time()).timestamp() * 1000)


def end_ms(day: date) -> int:
    """The first moment that is no longer this day."""
    return start_ms(_within_range(day) + timedelta(1))


def _within_range(day: date) -> date:
    return min(max(day, _FIRST_DAY), _LAST_DAY)
