[ -f answer.txt ] || { echo "there is no answer.txt"; exit 1; }
answer=$(tr -d '[:space:]' <answer.txt)
[ "$answer" = /export ] || { echo "the answer is /export, not $answer"; exit 1; }
