"""What an error's words say, as far as that does not depend on which field it is about."""

import re
from typing import Any

from shims.errors.failures import refuses_tools, says_model_is_missing
from shims.model import Failure, Json

_PAYMENT_REQUIRED = 402
_READ_CHARACTERS = 1000  # the cause comes early, and some patterns take quadratic time
_QUOTED_CHARACTERS = 300
_REFUSING_STATUSES = (400, 415, 422)
# Providers give these a 400 too, but no other form of the request would fare better.
_NOT_ABOUT_THE_FORM = re.compile(
    r"api.?key|credit balance|billing(?!.header)|quota|rate.?limit|suspended|location is not supported"
    r"|(content|usage).(management.)?(policy|filter)|moderation|was flagged|inappropriate|content exists risk",
    re.IGNORECASE,
)
# Refusals that come with another status. Nothing else with that status is ever sent again.
_REFUSALS_IN_DISGUISE = {
    _PAYMENT_REQUIRED: re.compile(r"fewer max_tokens|can only afford", re.IGNORECASE),  # OpenRouter
    404: re.compile(r"no endpoints found that|only supported in v1/responses|not a chat model", re.IGNORECASE),
    500: re.compile(  # llama.cpp and Ollama
        r"jinja exception|roles must alternate|(image|audio) input is not supported|required for image input"
        r"|schema conversion failed|failed to parse grammar",
        re.IGNORECASE,
    ),
}
_LACKS = re.compile(
    r"not support|unsupported|unavailable|not (available|permitted|allowed|enabled)|unknown|unrecognized|must be"
    r"|only supported|no endpoints found|text.only|not a (multi.?modal|vision)",
    re.IGNORECASE,
)
_POINTS_INTO_CONTENT = re.compile(
    r"invalid (json )?schema|[ .]schema (must|should|has|is|contains)|\.schema\b|in context=|keyword|for '\w+' type"
    r"|\$ref|(any|one|all)Of|propert(y|ies)|pattern|too (many|complex|large|deep|small)|maximum of|empty|\bvalue\b"
    r"|(image|file|media|mime).(format|type|size|data)|unsupported (image|file)\b(?!.(input|url))"
    r"|corrupt|decod|download|dimension|pixel|base64|\bvalid\b|\d ?MB",
    re.IGNORECASE,
)
_MEDIA = (
    r"(input[_ ])?(image|vision|multi.?modal|file|pdf|document|audio|video)s?"
    r"(_url|[_ ](inputs?|content|messages?|blocks?|parts?|uploads?|modality))*"
)
_OF_THE_MODEL = (
    r"\W*($|(for|by|in|on|with) (this |the |certain |the selected )?(\S+ )?(model|endpoint|api))|\.( |$)| - hint"
)
_LACKS_MEDIA = re.compile(
    rf"(not|n't) (support|accept|take) ['\"`]?{_MEDIA}({_OF_THE_MODEL})"
    rf"|(^|[.:;] )['\"`]?{_MEDIA}['\"`]? (is |are )?(not |un|only )(supported|enabled)({_OF_THE_MODEL})"
    rf"|unknown variant .{_MEDIA}|no endpoints found that support {_MEDIA}|required for {_MEDIA}"
    r"|text.only|not an? (multi.?modal|vision)",
    re.IGNORECASE,
)
_OF_THE_SERVER = re.compile(
    r"\b(models?|endpoints?|api|server|provider|deployment)\b|extra inputs"
    r"|(unknown|unrecognized|unsupported) (request )?(parameter|argument|field|variant)",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(when|while|unless|if|together|combin\w+|stream\w*|with(?! (this|the) model)|(this|for) requests?"
    r"|left|remain\w*|temporar\w+|currently|now|time(out)?)\b",
    re.IGNORECASE,
)
_ECHO = re.compile(r"""["']input["']: ?[{\[]""")
_VARYING = re.compile(r"\S*\d\S*")
_POINTER = re.compile(r"(?<![a-z_])[a-z_]+(?:\[\d+\]|\.\d+)(?:\.[a-zA-Z_]+|\[\d+\]|\.\d+)+")


def is_refusal(failure: Failure) -> bool:
    """Whether another form of the request might be taken. A model with no tools has a rule of its own."""
    if failure.kind != "error" or refuses_tools(failure):
        return False
    if failure.status in _REFUSING_STATUSES:
        return not (_NOT_ABOUT_THE_FORM.search(f"{failure.code} {failure.message}") or says_model_is_missing(failure))
    disguise = _REFUSALS_IN_DISGUISE.get(failure.status)
    return bool(disguise and disguise.search(failure.message))


def is_about_money(failure: Failure) -> bool:
    """Then only a lower cap can help."""
    return failure.status == _PAYMENT_REQUIRED


def complaint(message: str) -> str:
    """An error's message without the copy of the request that validation errors carry, which names every field."""
    return _ECHO.split(message, maxsplit=1)[0][:_READ_CHARACTERS]


def quoted(message: str) -> str:
    """The part of a complaint that is stored."""
    return complaint(message)[:_QUOTED_CHARACTERS]


def gist(message: str) -> str:
    """What stays the same when one fault is reported twice: no ids, counts or positions."""
    return _VARYING.sub("", quoted(message))


def blames_the_model(message: str) -> bool:
    """Whether the model lacks a feature, rather than this request having used it wrongly."""
    return bool(_LACKS.search(message)) and not _POINTS_INTO_CONTENT.search(message)


def states_a_rule(message: str) -> bool:
    """Whether the error says that this model or API never takes the thing, and not only that this request cannot."""
    return blames_the_model(message) and bool(_OF_THE_SERVER.search(message)) and not has_a_condition(message)


def lacks_media(message: str) -> bool:
    """Whether the model takes no such media at all. A word that narrows the kind, such as "animated", says less."""
    return bool(_LACKS_MEDIA.search(message)) and not has_a_condition(message.partition(" - hint")[0])


def has_a_condition(message: str) -> bool:
    """Whether the refusal holds only for the moment, for this request, or together with something else."""
    return bool(_CONDITION.search(message))


def points_at_the_same(message: str, sent: Json, changed: Json) -> bool:
    """Whether the error points at a name or id, such as `tools[0].function.name`, that a change leaves alone."""
    pointer = _POINTER.search(message)
    if pointer is None:
        return False
    path = re.findall(r"\w+", pointer[0])
    is_name_or_id = path[-1] in ("name", "id") or path[-1].endswith("_id")
    return is_name_or_id and bool(value_at(sent, path) == value_at(changed, path))


def value_at(doc: Any, path: list[str] | tuple[str, ...]) -> Any:
    for step in path:
        if isinstance(doc, list) and step.isdecimal() and len(step) < 9 and int(step) < len(doc):
            doc = doc[int(step)]
        else:
            doc = doc.get(step) if isinstance(doc, dict) else None
    return doc
