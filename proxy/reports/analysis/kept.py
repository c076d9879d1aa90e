"""Figures that are worked out from a session once, and then kept in the store.

The recorded bytes stay the truth. Each kept value has a stamp, a digest of all that it can depend on: shimtap's source
code, the settings that reports read, the session's row, and the state of its calls. A value whose stamp is not today's,
or that cannot be read, is worked out again and replaced. So nothing ever has to invalidate one, and whatever records,
renames, imports or prunes needs to know nothing of them. Only readers write them, so they cost a call nothing.

The stamp is taken before the work. If the session changes meanwhile, the value is stale from the start.
"""

import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from xxhash import xxh3_128_hexdigest

from proxy.base.code_version import code_version
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.store.archive import Archive
from proxy.store.figures import Figures, call_states, read_figures, write_figures
from shims.jsonio import dumps, loads

T = TypeVar("T")

# A server and a command differ in most other settings, and must be able to share what is kept.
SETTINGS_OF_REPORTS = {"prices", "masks", "agents"}

_SESSIONS_AT_ONCE = 100  # a second or two of work, which is all that an interruption loses


def kept(
    archive: Archive,
    sessions: Sequence[Session],
    settings: Settings,
    kind: str,
    shape: type[T],
    derive: Callable[[Session], T],
) -> dict[str, T]:
    """Each session's figures of one kind, by session id and in the order given. Stale ones are derived again.

    `derive` may read the session, its calls and `SETTINGS_OF_REPORTS`. Anything else that it uses belongs in `kind`.
    """
    by_id = {session.id: session for session in sessions}
    states = call_states(archive, list(by_id))
    common = code_version() + repr([getattr(settings, name) for name in sorted(SETTINGS_OF_REPORTS)])
    stamps = {key: xxh3_128_hexdigest(dumps([common, kind, each, states.get(key)])) for key, each in by_id.items()}

    values: dict[str, T] = {}
    for key, figures in read_figures(archive, kind, list(by_id)).items():
        if figures.stamp == stamps[key]:
            with suppress(zlib.error, ValueError):  # damaged
                values[key] = _unpack(figures.data, shape)

    stale = [key for key in by_id if key not in values]
    unwritten: dict[str, Figures] = {}
    for key in archive.progress(stale) if len(stale) > _SESSIONS_AT_ONCE else stale:
        data = _pack(derive(by_id[key]))
        values[key] = _unpack(data, shape)  # so that the first reader sees just what later ones will
        if key in states and not states[key].is_busy:
            unwritten[key] = Figures(stamps[key], data)
        if len(unwritten) == _SESSIONS_AT_ONCE:
            write_figures(archive, kind, unwritten)
            unwritten = {}
    write_figures(archive, kind, unwritten)
    return {key: values[key] for key in by_id}


def _pack(value: Any) -> bytes:
    return zlib.compress(dumps(msgspec.to_builtins(value, enc_hook=dict)))


def _unpack(data: bytes, shape: type[T]) -> T:
    return msgspec.convert(loads(zlib.decompress(data)), shape, dec_hook=lambda model, doc: model.model_validate(doc))
