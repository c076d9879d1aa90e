"""An upstream's errors: how to read them, and what to try next."""
