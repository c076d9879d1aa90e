sed -i.old 's/\[0\], end)/[0], max(merged[-1][1], end))/' ranges.py
