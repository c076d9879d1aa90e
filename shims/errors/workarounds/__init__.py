"""Ways round an upstream's refusal, and what may be concluded when one of them works.

changes     what a workaround is, and whether the user loses anything by it
reading     what an error's words say: whether it is a refusal at all, and whether it states a rule
named       workarounds for a refusal that names its cause; each dialect orders them in its `refusals.py`
plain       the ladder of plainer requests, for a refusal that names nothing
candidate   one form of a request, as the rules see it
search      the order in which one call tries these
learned     what is remembered afterwards, for whom and for how long
"""
