FREE_FROM = 50.00
FEE = 4.99


def shipping(subtotal):
    return 0 if subtotal >= FREE_FROM else FEE
