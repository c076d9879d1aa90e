printf '%s\n' violet amber teal | sort >colours.txt
