"""One call: in full, and as what changed since the one before it."""
