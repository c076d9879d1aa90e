python3 - <<'PY' >totals.json
import collections, csv, json

totals = collections.Counter()
for row in csv.DictReader(open("orders.csv", encoding="utf-8")):
    if row["status"] != "refunded":
        totals[row["customer"]] += int(row["quantity"]) * int(row["unit_cents"])
print(json.dumps(totals))
PY
