"""The values of `fail_on` and `faults`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator
from pydantic_settings import NoDecode

DriftKind = Literal["results", "context", "prompt", "tools"]
Criterion = Literal[DriftKind, "unused", "check"]  # a reason to fail a run

_SLOW_S = 5.0
_FAULT = re.compile(r"([1-9][0-9]{0,8}):(?:([45][0-9][0-9])|(cut|overflow)|slow(?:=([0-9]{1,5}(?:\.[0-9]+)?))?)")


@dataclass(frozen=True, slots=True)
class Fault:
    """What is to go wrong with one model call."""

    call: int  # counted from 1
    kind: Literal["status", "cut", "overflow", "slow"]
    status: int = 0
    delay_s: float = 0

    @classmethod
    def parse(cls, text: str) -> "Fault":
        match = _FAULT.fullmatch(text)
        if not match:
            kinds = "a status from 400 to 599, cut, overflow, slow or slow=SECONDS"
            raise ValueError(f"'{text}' must be N:KIND, where N counts model calls from 1 and KIND is {kinds}")
        call, status, word, delay = match.groups()
        if status:
            return cls(int(call), "status", status=int(status))
        if word:
            return cls(int(call), "cut" if word == "cut" else "overflow")
        return cls(int(call), "slow", delay_s=float(delay or _SLOW_S))


def _criteria(names: list[str]) -> list[str]:
    for name in names:
        if name not in get_args(Criterion):
            raise ValueError(f"'{name}' is not one of {', '.join(get_args(Criterion))}")
    return names


def _faults(texts: list[str]) -> list[str]:
    calls = [Fault.parse(text).call for text in texts]
    if repeated := [call for call in calls if calls.count(call) > 1]:
        raise ValueError(f"call {repeated[0]} is given more than one fault")
    return texts


def _flattened(value: Any) -> Any:
    """A flag may be repeated, and each may hold a list with commas."""
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        return value
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


Criteria = Annotated[list[str], NoDecode, BeforeValidator(_flattened), AfterValidator(_criteria)]
Faults = Annotated[list[str], NoDecode, BeforeValidator(_flattened), AfterValidator(_faults)]
