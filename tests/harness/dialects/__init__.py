"""One module for each vendor. Each offers the same names:

CALL_PREFIX                  how its call ids begin
route(seen)                  set the kind and the key, from the path and the headers
read(seen, ledger)           fill in the neutral view, and refuse what the vendor would refuse
whole(turn), events(turn)    a reply as JSON, or as the bytes of each event
error(status, message, code), models(names), and count(tokens) where the vendor counts
"""

from . import chat, gemini, messages, responses

VENDORS = {"gemini": gemini, "chat": chat, "messages": messages, "responses": responses}
DIALECTS = tuple(VENDORS)
