grep -c ',open$' orders.csv >answer.txt
