from shop.receipt import receipt

print(receipt({"notebook": 3, "pen": 4, "lamp": 1}))
