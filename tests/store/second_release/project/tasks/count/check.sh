grep -q "Read 3" answer.txt
