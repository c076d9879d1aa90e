"""Learn from an upstream's refusals, since any list of which model takes which field goes stale.

When an error names something that we chose to send and can do without, the call is sent again without it. The lesson
is kept only if the call then succeeds, so an error that merely mentions "temperature" teaches nothing.
"""

import logging
import re
from collections.abc import Iterator

from cachetools import LRUCache
from msgspec.structs import replace

from shims.model import Failure, Request
from shims.profile import Profile

log = logging.getLogger("shimtap")

LessonKey = tuple[str, str, bool]  # upstream, model, and whether reasoning is on, which changes what is refused

STALE_SEALS = "earlier reasoning state"  # a fault of one conversation, and so never remembered

_REFUSING_STATUSES = (400, 422)
# In order of blame. top_p goes first where only one of the two is allowed, and reasoning is never given up to keep
# a temperature.
_FORCED = {"top_p": r"top_?p\b", "temperature": r"temperature", "seed": r"seed\b"}
_ADDED_TO_TAPS = {"stream_options": r"stream_options|include_usage"}
_CHOSEN_IN_TRANSLATION = {
    STALE_SEALS: r"(invalid|corrupted)\W+(thought )?signature|signature is not valid|block is bound to a different"
    r"|encrypted content.{0,80} not be (verified|decrypted)",
    "reasoning_content": r"reasoning_content",
    "reasoning_details": r"reasoning_details",
    "reasoning_effort": r"reasoning[_ ]?effort|support thinking",
    "summary": r"reasoning\.summary|reasoning summar",
    "include": r"encrypted.content is not supported|parameter: .?include",
    "effort": r"effort",
    "thinking.adaptive": r"adaptive",
    "thinking.enabled": r"thinking\.type\.enabled|budget_tokens",
    "thinking": r"support thinking|thinking.{0,20} (is )?not supported|thinking_?(config|budget|level)|budget 0",
    "reasoning": r"reasoning\W*(\w+\W+){0,3}(unsupported|not supported|not permitted)|parameter: .?reasoning",
    "parallel_tool_calls": r"parallel_tool_calls",
    "cache_control": r"cache_control",
    "strict": r"\bstrict\b|tools\.\d+\.custom: for",
    "json_schema": r"json_schema|response_format|output_config\.format|output format",
    "response_format": r"response_format",
}
_CAP = re.compile(r"max_?(completion_?|output_?)?tokens", re.IGNORECASE)
_WINDOW = re.compile(r"maximum context length (?:is|of) ([0-9]{4,8})|context limit: \d+ \+ \d+ > ([0-9]{4,8})")
_LOWEST_CREDIBLE_CAP = 1000


def remedies(failure: Failure, profile: Profile, request: Request, *, forced: bool, tap: bool) -> Iterator[Profile]:
    """Profiles that might get round this refusal, the likeliest first."""
    if failure.status not in _REFUSING_STATUSES:
        return
    cap = min(request.max_tokens or profile.default_output_tokens, profile.max_output_tokens or 10**9)
    if failure.kind == "overflow":
        # Some servers count the output cap against the window. No compaction helps if the cap alone fills it.
        window = None if tap or str(cap) not in failure.message else _WINDOW.search(failure.message)
        if window and cap > (quarter := int(window[1] or window[2]) // 4):
            yield replace(profile, max_output_tokens=quarter)
        return
    suspects = {**(_FORCED if forced else {}), **_ADDED_TO_TAPS, **({} if tap else _CHOSEN_IN_TRANSLATION)}
    for name, pattern in suspects.items():
        if name not in profile.refused and re.search(pattern, failure.message, re.IGNORECASE):
            yield replace(profile, refused=profile.refused | {name})
    if tap or not _CAP.search(failure.message):
        return
    if "max_completion_tokens" in failure.message and "max_tokens" in failure.message:
        yield replace(profile, cap_field="max_completion_tokens")
    named = [int(number) for number in re.findall(r"(?<![\w.-])[0-9]{4,7}(?![\w-])", failure.message)]
    if lower := [number for number in named if _LOWEST_CREDIBLE_CAP <= number < cap]:
        exclusive = "(exclusive)" in failure.message
        yield replace(profile, max_output_tokens=max(lower) - exclusive)


class Lessons:
    def __init__(self) -> None:
        self._profiles: LRUCache[LessonKey, Profile] = LRUCache(1000)

    def profile(self, key: LessonKey, configured: Profile) -> Profile:
        return self._profiles.get(key, configured)

    def learn(self, key: LessonKey, configured: Profile, working: Profile) -> None:
        before, working = self.profile(key, configured), replace(working, refused=working.refused - {STALE_SEALS})
        refused = sorted(working.refused - before.refused)
        if working.cap_field != before.cap_field:
            refused.append(before.cap_field)
        if working.max_output_tokens != before.max_output_tokens:
            refused.append(f"an output cap above {working.max_output_tokens}")
        if refused:
            self._profiles[key] = replace(working, refused=working.refused | before.refused)
            log.warning("%s at %s refuses %s; calls go without from now on", key[1], key[0], " and ".join(refused))
