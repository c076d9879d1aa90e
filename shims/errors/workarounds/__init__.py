"""Ways round an upstream's refusal, and the search for the one that does least harm.

changes       what a workaround is: a change to the profile, and the scope for which it holds
reading       what an error's words say: whether it is a refusal at all, and whether it blames the model
named         workarounds for a refusal that names its cause; each dialect orders them in its `refusals.py`
plain         the plainest forms of a request, for a refusal that names nothing
draft         one form of a request, as the rules see it
narrowing     how later calls find out which parts of a plain form were needed
lessons       what is remembered, for whom and for how long
negotiation   the order of one call's attempts, and what each outcome teaches
"""
