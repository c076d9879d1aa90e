python3 - <<'PY'
from ranges import merge

for given, wanted in [
    ([], []),
    ([(1, 10), (2, 3)], [(1, 10)]),
    ([(0, 9), (1, 2), (5, 12), (20, 21)], [(0, 12), (20, 21)]),
    ([(3, 4), (1, 3)], [(1, 4)]),
]:
    assert merge(given) == wanted, f"merge({given}) gives {merge(given)}"
PY
