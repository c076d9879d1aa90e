[ "$(tr -d '[:space:]' <answer.txt)" = 3 ] || { echo "3 orders are open, not $(cat answer.txt)"; exit 1; }
