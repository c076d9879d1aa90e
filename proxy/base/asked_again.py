"""How the store tells what `whatif` asked again. Such a session's parent is the recorded one."""

from collections.abc import Mapping
from typing import Literal

Side = Literal["changed", "control"]

NAME_TAG = "whatif"  # on the sessions of both sides: the name of the changed one
SIDE_TAG = "whatif_side"
TURN_HEADER = "x-shimtap-turn"  # the id of the recorded call. Like all of our headers, it goes to no upstream.


def tags_for(name: str, side: Side) -> dict[str, str]:
    return {NAME_TAG: name, SIDE_TAG: side}


def was_asked_again(tags: Mapping[str, str]) -> bool:
    return NAME_TAG in tags and SIDE_TAG in tags
