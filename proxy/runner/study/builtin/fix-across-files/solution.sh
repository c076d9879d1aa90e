sed -i.old 's/PRICES/PRICE_CENTS/' shop/basket.py
sed -i.old 's/50\.00/5000/; s/4\.99/499/' shop/shipping.py
sed -i.old 's/4 if subtotal >= 30/400 if subtotal >= 3000/' shop/discounts.py
sed -i.old 's|{amount:|{amount / 100:|' shop/receipt.py
