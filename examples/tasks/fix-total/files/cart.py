def total(lines: list[tuple[int, int]]) -> int:
    """The cents to pay for lines of (quantity, price in cents)."""
    return sum(price for quantity, price in lines)
