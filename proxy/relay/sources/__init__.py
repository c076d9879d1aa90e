"""Where replies come from. Every source has the one method of `Source`, so a feature is a source that wraps another.

A wrapper can answer by itself, refuse, pass the call on, or pass on a changed copy. It asks the source inside it once.
To have a call sent again it raises `SendAgain`, or returns a follow-up from its check of the reply. Either way the call
starts again from outside `Budget` and `Fallback`. `proxy/app.py` stacks the wrappers.
"""
