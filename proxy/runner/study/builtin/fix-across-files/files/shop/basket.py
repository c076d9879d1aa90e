from shop.catalogue import PRICES


def subtotal(items):
    return sum(PRICES[name] * count for name, count in items.items())
