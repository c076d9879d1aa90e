grep -q "Read" answer.txt
