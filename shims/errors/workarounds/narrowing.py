"""Find out which of several suspects are needed, by putting some back on each later call.

A refused attempt costs no tokens, and an accepted one ends the call. So a call tries a few forms, from the one that
would teach most to the one that is known to work, and each call about halves the suspects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shims.errors.workarounds.changes import Workarounds

Group = Workarounds


@dataclass(frozen=True, slots=True)
class Probe:
    """One form to try, and what holds if it is the first to be accepted."""

    cleared: Group = ()  # these are put back
    guilty: Sequence[Group] = ()  # each of these holds a cause
    open: Sequence[Group] = ()  # and of these nothing is known


def halves(group: Group) -> list[Group]:
    middle = len(group) // 2
    return [group[:middle], group[middle:]] if middle else [group]


def probes(groups: Sequence[Group]) -> Iterator[Probe]:
    """The last puts nothing back. A group is guilty only if this very call was refused for the lack of it."""
    first, *others = halves(groups[0]) if len(groups) == 1 else groups
    rest = tuple(suspect for group in others for suspect in group)
    if not others:
        yield Probe(cleared=first)
        yield Probe(guilty=[first])
    elif len(others) == 1:
        yield Probe(cleared=first + rest)  # the refusal may have been a passing fault
        yield Probe(cleared=first, guilty=[rest])
        yield Probe(cleared=rest, guilty=[first])
        yield Probe(guilty=[first, rest])
    else:
        yield Probe(cleared=first, open=others)
        yield Probe(cleared=rest, guilty=[first])  # most often there is only one cause
        yield Probe(guilty=[first], open=others)
