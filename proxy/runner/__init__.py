"""`shimtap run`: a command with a proxy of its own."""
