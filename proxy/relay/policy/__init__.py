"""How a model is treated, decided once for each call and destination. `sources/adapting.py` carries it out.

knowledge   all that is known of a model: what its server says, and what was learned from it
cache       the learned part of that, in memory and in the store
decision    the policy that follows from it and from the settings, and the call as that policy sends it
errors      which error the client gets when no attempt is accepted
replies     what a reply shows: lost input, a tool call to correct, text that is denser than we thought
"""
