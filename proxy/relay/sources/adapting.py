"""Send a call as its destination needs it: the one wrapper that changes what a model is asked.

    what is known of the model -> policy and workarounds -> the call as sent -> accepted: learn, and check the reply
                                               ^------------------------------- refused: `SendAgain`, or give up

`proxy.relay.policy` makes the decisions that need I/O or settings, and `shims.errors.workarounds` those that do not.
"""

from dataclasses import replace
from functools import partial

from proxy.base.call_errors import CallFailed, ErrorResponse, UpstreamUnreachable
from proxy.base.once import Warnings
from proxy.base.records import now_ms
from proxy.base.settings import Settings
from proxy.base.wording import some_of
from proxy.relay.call.model_call import ModelCall, Progress
from proxy.relay.call.policy import Policy
from proxy.relay.call.record import CallRecord
from proxy.relay.policy.decision import as_candidate, as_sent, decide, trimmed_results
from proxy.relay.policy.errors import error_for_client, reworded, without_doubtful_overflow
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.relay.policy.replies import AcceptedAttempt, may_correct
from proxy.relay.sources.source import SendAgain, Source, SourceResponse
from proxy.relay.upstreams.server_facts import ServerFacts
from proxy.store.rows import storable
from proxy.store.workarounds import ModelKey
from shims.errors.failures import as_overflow
from shims.errors.lost_input import surely_exceeds
from shims.errors.mistakes import mistake_in
from shims.errors.overflow import only_size_is_left
from shims.errors.workarounds.changes import PromptedTools, TrimTo
from shims.errors.workarounds.learned import RequestKey
from shims.errors.workarounds.reading import is_refusal
from shims.errors.workarounds.search import Search, SearchLimits
from shims.model import End, Failure, Mistake, Reply
from shims.request.steps.correction import Correction
from shims.tokens import request_tokens


class Adapting:
    def __init__(self, settings: Settings, knowledge: ModelKnowledge, inner: Source) -> None:
        self._settings = settings
        self._knowledge = knowledge
        self._inner = inner
        self._warnings = Warnings()

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        model = _model_key(call, record)
        progress = call.progress or await self._begin(call, model)
        sent = as_sent(call, progress.policy, progress.search.workarounds)
        if not call.progress and await self._is_trimmed_for_an_old_window(sent, progress.policy):
            return await self.open(call, record)  # decide anew, with the window that is known now
        record.detail.window = progress.policy.window
        await self._refuse_if_it_would_be_cut(sent, progress.policy)
        record.call.trimmed = trimmed_results(sent)
        try:
            response = await self._inner.open(sent, record)
        except ErrorResponse as error:
            policy = progress.policy
            mistake = mistake_in(error.failure, call.request, bare_errors=policy.server.hides_parse_errors)
            if mistake and policy.repairs:
                self._after_acceptance(call, progress, model, record)  # the model ran, so the request was taken
                raise _after_mistake(call, mistake) from None
            progress.errors.append(without_doubtful_overflow(error, sent, policy))
            raise await self._after_error(call, sent, progress, model) from None
        except UpstreamUnreachable:
            self._knowledge.doubt_facts(call.destination)
            raise
        self._after_acceptance(call, progress, model, record)
        if not call.understood:
            return response
        accepted = AcceptedAttempt(call, sent, progress, model, record, self._knowledge, self._warnings)
        return SourceResponse(response.body, accepted.reading(response.config), response.headers, check=accepted.check)

    async def _begin(self, call: ModelCall, model: ModelKey) -> Progress:
        """Decide how the call is treated here. Its further attempts at this destination keep to that."""
        policy = await self._policy_for(call)
        if policy.tool_calls == "prompted" and self._settings.tool_calls == "auto" and call.request.tools:
            news = "takes no tools (its chat template has no place for them); they go in the system prompt"
            self._warnings.once(f"{model.model} at {model.upstream} {news}")
        if call.dropped_tools:
            policy = replace(policy, tool_calls="prompted")
        key = RequestKey(call.request, call.session, call.asked.doc if call.is_tap else None, now_ms())
        cache = self._knowledge.workarounds
        learned = [each for each in await cache.about(model) if key.is_covered_by(each)]
        if policy.tool_calls != "auto":  # the user or the server has decided
            learned = [each for each in learned if PromptedTools() not in each.changes]
        tested = None if call.is_follow_up else cache.due_for_test(model, learned, call.request)
        limits = SearchLimits(
            may_reshape=call.destination.upstream.is_named,
            may_prompt=policy.tool_calls == "auto",
            may_trim=policy.trims,
            window=policy.window,
        )
        search = Search(key, learned, tested, limits, partial(as_candidate, call, policy))
        return Progress(policy, search)

    async def _policy_for(self, call: ModelCall) -> Policy:
        destination = call.destination
        if call.is_with_own_vendor:
            return decide(self._settings, call, ServerFacts(destination.upstream.context_window))
        return decide(self._settings, call, await self._knowledge.facts_for_a_call(destination, call.inbound))

    async def _is_trimmed_for_an_old_window(self, sent: ModelCall, policy: Policy) -> bool:
        """A trim is a loss, so before one takes more results, a local server is asked whether its window has grown."""
        trimmed = trimmed_results(sent)
        if not (trimmed and policy.server):
            return False
        facts = await self._knowledge.facts_for_a_trim(sent.destination, sent.inbound, (sent.session, trimmed))
        return facts.window != policy.window

    async def _refuse_if_it_would_be_cut(self, sent: ModelCall, policy: Policy) -> None:
        destination, server = sent.destination, policy.server
        if not (policy.window and server.drops_old_messages):
            return
        if not surely_exceeds(sent.after_steps, policy.window):
            return
        facts = await self._knowledge.ask_now(destination, sent.inbound, load=True)  # it may have a larger one by now
        if facts.window and surely_exceeds(sent.after_steps, facts.window):
            size = f"the prompt is about {request_tokens(sent.after_steps):,} tokens"
            message = f"{size}, and {server.name} would cut it to the model's context window of {facts.window:,}"
            self._warnings.once(f"{message}: {server.how_to_enlarge}", (destination.model, facts.window))
            raise CallFailed(Failure(400, f"shimtap: {message}; {server.how_to_enlarge}", "overflow"))

    def _after_acceptance(self, call: ModelCall, progress: Progress, model: ModelKey, record: CallRecord) -> None:
        search = progress.search
        helped, disproved = search.conclusions()
        if helped or disproved:
            self._knowledge.learn(model, search.key, helped, disproved)
        _note_losses(call, progress, record)
        if call.corrections:
            again = " again" if call.corrections[1:] else ""
            why = call.corrections[-1].mistake.why
            record.notes.repair(f"a tool call was{again} unrepairable ({why}), so the model was told and asked anew")
        elif call.dropped_tools:
            record.notes.add("added", "a second reply, with the tools as text, since the first was made without them")

    async def _after_error(
        self, call: ModelCall, sent: ModelCall, progress: Progress, model: ModelKey
    ) -> SendAgain | CallFailed:
        search, error = progress.search, progress.errors[-1]
        failure = error.failure
        again = SendAgain(replace(call, progress=progress, reason=f"the upstream answered {failure.status}"), error)
        if search.advance(failure):
            return again
        if overflow := search.overflow_in(failure):
            return error if overflow is failure else reworded(error, overflow)
        if await self._is_probably_too_large(sent, failure, progress.policy, model):
            return again if search.trim(failure) else reworded(error, as_overflow(failure))
        if hopeless := search.conclusion_on_giving_up():
            self._knowledge.learn(model, search.key, [hopeless])
        return error_for_client(progress.errors, search.unexplained)

    async def _is_probably_too_large(self, sent: ModelCall, failure: Failure, policy: Policy, model: ModelKey) -> bool:
        """Whether size is the likely cause of a refusal that no plainer request got round."""
        if not (sent.destination.upstream.is_named and is_refusal(failure)):
            return False
        if not only_size_is_left(failure, request_tokens(sent.after_steps), policy.window):
            return False
        return not await self._knowledge.has_answered(model, len(sent.asked.body))


def _model_key(call: ModelCall, record: CallRecord) -> ModelKey:
    """A tap learns apart from a translation, so that its client loses a field only if that was refused."""
    upstream = call.destination.upstream
    thinking = call.request.thinking
    situation = [upstream.dialect.name]
    if call.is_tap:
        situation.append("tap" if upstream.is_named else "tap on its vendor")
    if thinking and not thinking.off:
        situation.append("reasoning")
    model = storable(record.scrubber.text(call.destination.model), 200)
    return ModelKey(upstream.name, model, ", ".join(situation))


def _after_mistake(call: ModelCall, mistake: Mistake) -> SendAgain | CallFailed:
    """The server could not parse the model's tool call. That is no outage, so no fallback is tried."""
    final = CallFailed(call.giving_up_on(mistake))
    if not may_correct(call):
        return final
    nothing = Reply([], End("error"))
    return SendAgain(call.with_correction(Correction(nothing, mistake)), final)


def _note_losses(call: ModelCall, progress: Progress, record: CallRecord) -> None:
    """A caution, so that it reaches the summary of `run`. A trim has a finding of its own."""
    changes = [workaround.change for workaround in progress.search.workarounds]
    losses = [str(change) for change in changes if not isinstance(change, TrimTo) and change.is_loss_for(call.request)]
    if losses:
        text = f"the model went without {some_of(losses)}, since its upstream did not take a request with that"
        record.notes.caution("workaround", f"{text}. `shimtap doctor` shows why, and `doctor --forget` tries again")
