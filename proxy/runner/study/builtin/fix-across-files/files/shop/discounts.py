def discount(subtotal):
    """Four dollars off an order of thirty dollars or more."""
    return 4 if subtotal >= 30 else 0
