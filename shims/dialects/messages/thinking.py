"""How much a Messages upstream is asked to think. Each generation of models takes other forms of the option."""

from shims.fitting import efforts
from shims.model import Json, Message, Request, Thinking
from shims.notes import Notes
from shims.profile import Feature, Profile

_EFFORTS = (efforts.OFF, "low", "medium", "high", "xhigh", "max")
_MIN_BUDGET = 1024
_USUAL_BUDGET = 8192


def thinking_options(request: Request, cap: int, profile: Profile, notes: Notes) -> tuple[Json | None, str]:
    """The `thinking` object, and the effort that goes with it."""
    thinking = request.thinking
    if thinking is None:
        return None, ""
    accepted = profile.efforts or _EFFORTS
    if thinking.off and efforts.OFF in accepted:  # recent models think unless they are told not to
        return {"type": "between_tools" if profile.refuses(Feature.THINKING_DISABLED) else "disabled"}, ""
    form = _form(thinking, cap, profile)
    if obstacle := _obstacle(request, form):
        notes.add("dropped", f"thinking: {obstacle}")
        return None, ""
    if thinking.shown and not profile.refuses(Feature.THINKING_SUMMARY):
        form["display"] = "summarized"  # recent models return empty thoughts without it
    if form["type"] == "enabled":
        if thinking.budget and form["budget_tokens"] != thinking.budget:
            notes.add("clamped", f"thinking budget from {thinking.budget} to {form['budget_tokens']}")
        return form, ""
    if profile.refuses(Feature.EFFORT):
        return form, ""
    return form, efforts.nearest(efforts.asked_effort(thinking), accepted, notes)


def _form(thinking: Thinking, cap: int, profile: Profile) -> Json:
    """Older models take only a budget and the newest only adaptive thinking, so either stands in for the other."""
    wanted = _MIN_BUDGET if thinking.off else thinking.tokens or _USUAL_BUDGET
    budget = min(max(wanted, _MIN_BUDGET), cap - 1)
    takes_budget = budget >= _MIN_BUDGET and not profile.refuses(Feature.THINKING_BUDGET)
    takes_adaptive = not profile.refuses(Feature.ADAPTIVE_THINKING)
    if takes_budget and (thinking.budget or not takes_adaptive):
        return {"type": "enabled", "budget_tokens": budget}
    return {"type": "adaptive"} if takes_adaptive else {}


def _obstacle(request: Request, form: Json) -> str:
    if request.tool_choice and request.tool_choice.mode == "required":
        return "Messages does not allow it with a forced tool"
    if not form:
        return "this model or output cap does not allow it"
    if form["type"] == "enabled" and _tool_loop_lacks_thinking(request.messages):
        return "the tool loop under way began without it"
    return ""


def _tool_loop_lacks_thinking(turns: list[Message]) -> bool:
    opening = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            opening = turn
        elif not turn.results:
            break
    return opening is not None and not opening.seals
