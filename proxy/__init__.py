"""Everything of shimtap that touches the world; the translation itself is in `shims`."""

__version__ = "0.1.0"
