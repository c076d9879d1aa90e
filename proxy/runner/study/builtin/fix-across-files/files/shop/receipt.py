from shop.basket import subtotal
from shop.discounts import discount
from shop.shipping import shipping


def money(amount):
    return f"${amount:.2f}"


def receipt(items):
    goods = subtotal(items)
    lines = {"Goods": goods, "Discount": discount(goods), "Shipping": shipping(goods)}
    lines["Total"] = goods - lines["Discount"] + lines["Shipping"]
    return "\n".join(f"{name}: {money(amount)}" for name, amount in lines.items())
