python3 - <<'PY'
from shop.basket import subtotal
from shop.catalogue import PRICE_CENTS
from shop.discounts import discount
from shop.receipt import receipt
from shop.shipping import shipping

assert PRICE_CENTS == {"notebook": 450, "pen": 125, "lamp": 2155}, "the catalogue was changed"
assert subtotal({"pen": 2}) == 250, "the subtotal is not in cents"
assert (shipping(4999), shipping(5000)) == (499, 0), "shipping is not in cents"
assert (discount(2999), discount(3000)) == (0, 400), "the discount is not in cents"
for items, total in [({"notebook": 3, "pen": 4, "lamp": 1}, "41.04"), ({"pen": 1}, "6.24"), ({"lamp": 3}, "60.65")]:
    last = receipt(items).splitlines()[-1]
    assert last == f"Total: ${total}", f"the receipt for {items} ends with {last!r}"
PY
