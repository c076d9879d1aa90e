python3 - <<'PY'
from durations import parse

for text, seconds in {"90s": 90, "1h30m": 5400, "2h5s": 7205, "1h1m1s": 3661, "0m": 0}.items():
    assert parse(text) == seconds, f"parse({text!r}) gives {parse(text)!r}"
for text in ("", "15", "h", "5m1h", "1m1m", "1.5h", "-3s", "1h 5m", "2d"):
    try:
        parse(text)
    except ValueError:
        continue
    raise SystemExit(f"parse({text!r}) should raise ValueError")
PY
