"""What a vendor has handed out, so that it can tell its own ids and signatures from altered or foreign ones."""

import base64
import json
import secrets
from dataclasses import dataclass, field

from .replies import Say
from .seen import Call, Seen


@dataclass
class Turn:
    """A `Say` with the ids and the signature that this vendor gave it."""

    say: Say
    seen: Seen
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    calls: list = field(default_factory=list)
    signature: str | None = None


class Ledger:
    def __init__(self):
        self.by_signature = {}
        self.by_call = {}
        self.stored = {}  # Responses only: response id -> the conversation so far

    def issue(self, say, seen, call_prefix):
        turn = Turn(say, seen)
        for number, (name, args, *chosen) in enumerate(say.calls):
            call = Call(chosen[0] if chosen else f"{call_prefix}{turn.id}{number}", name, args)
            turn.calls.append(call)
            if not chosen:  # an id that the script chose may repeat, so it identifies nothing
                self.by_call[call.id] = turn
        if say.reasoning:
            # "+/" and padding catch a translator that re-encodes the signature.
            turn.signature = base64.b64encode(b"\xfb\xff\xbf" + secrets.token_bytes(94)).decode()
            self.by_signature[turn.signature] = turn
        return turn


def arguments_text(call):
    return call.args if isinstance(call.args, str) else json.dumps(call.args, ensure_ascii=False)


def arguments_object(call):
    return json.loads(call.args) if isinstance(call.args, str) else call.args
