"""Where replies come from. Every source has the one method of `Source`, so a feature is a source that wraps another.

`proxy/app.py` stacks them. A wrapper can answer by itself, refuse, pass the call on, or pass on a changed copy.
"""
