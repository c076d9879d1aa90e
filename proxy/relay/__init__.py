"""The way of one call. Start at `generation.py`, whose `serve` is all of it, top to bottom.

relay.py         takes any request, and sees that it is answered and recorded however it ends
intake.py        decodes a request, and finds its conversation, session and destination
generation.py    a request for a model's reply
passing.py       one response's body, through its pipe to the client
side_routes.py   token counts, model lists, and what we do not translate
sender.py        all that is written to the client
"""
