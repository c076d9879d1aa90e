PRICE_CENTS = {"notebook": 450, "pen": 125, "lamp": 2155}
