python3 - <<'PY'
import json

with open("totals.json", encoding="utf-8") as file:
    totals = json.load(file)
assert totals == {"Northwind Mill": 4600, "Harbour, Ltd": 11200, "Café Lune": 5099}, f"wrong totals: {totals}"
PY
