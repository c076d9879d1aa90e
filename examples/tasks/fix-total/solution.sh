sed -i.old 's/sum(price/sum(quantity * price/' cart.py
