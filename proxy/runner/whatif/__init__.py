"""Ask the main turns of a recorded session again.

`destinations` decides where each turn goes, and with which key. `plan` lists the questions with their cost, and sends
nothing. `asking` sends each recorded request, without its credentials, through a proxy of its own, so that it is
translated, limited and recorded as any agent's call is. No reply goes into a later request, and no tool is run.
"""
