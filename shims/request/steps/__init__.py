"""Request steps: pure changes to what a model is shown.

A step is written for the normalized request, and can make the same change in a client's own JSON. So a step never
turns a tap into a translation, and all that it does not touch stays as the client wrote it.
"""
