[ -f colours.txt ] || { echo "there is no colours.txt"; exit 1; }
[ "$(tr -d '\r' <colours.txt)" = $'amber\nteal\nviolet' ] || { echo "colours.txt holds: $(xargs <colours.txt)"; exit 1; }
