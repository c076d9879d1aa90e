"""How an accepted attempt's reply is read, and what it shows once it is whole."""

from dataclasses import dataclass, replace
from functools import partial

from proxy.base.once import Warnings
from proxy.relay.call.model_call import ModelCall, Progress
from proxy.relay.call.record import CallRecord
from proxy.relay.policy.decision import has_tools_as_text, room_for_input, trim_budget
from proxy.relay.policy.knowledge import ModelKnowledge
from proxy.store.workarounds import ModelKey
from shims.errors.lost_input import PromptCut, ToolsDropped, lost_input
from shims.errors.workarounds.changes import NativeTools, PromptedTools, Scope, TrimTo, Workaround
from shims.errors.workarounds.learned import LearnedWorkaround
from shims.model import Reply
from shims.notes import CautionKind
from shims.reply.pipes import PipeConfig
from shims.reply.pipes.filters import OnlyCalls
from shims.reply.repairs import RepairContext, repairs_for
from shims.reply.repairs.calls import Limits
from shims.reply.repairs.text_calls import TextCalls
from shims.request.steps.correction import Correction
from shims.tokens import request_tokens

_MAX_CORRECTIONS = 2
_LEAST_TRIM_CHANGE = 0.9  # each new budget costs the server's prefix cache, so small changes are not made
_MORE_WITH_TOOLS = 1.2
_NATIVE_TOOLS = Workaround(NativeTools(), Scope.MODEL)


def may_correct(call: ModelCall) -> bool:
    return len(call.corrections) < _MAX_CORRECTIONS and not call.request.continues


@dataclass(slots=True)
class AcceptedAttempt:
    """A call that its destination has begun to answer."""

    call: ModelCall  # as it came, which is what a follow-up is made from
    sent: ModelCall
    progress: Progress
    model: ModelKey
    record: CallRecord
    knowledge: ModelKnowledge
    warnings: Warnings

    def reading(self, config: PipeConfig) -> PipeConfig:
        """The source's way to read the reply, with the filters that the policy adds."""
        request, writer = self.call.request, self.call.inbound.dialect.writer
        policy, calls_are_text = self.progress.policy, has_tools_as_text(self.sent)
        if calls_are_text or self.call.corrections:
            config = replace(config, verbatim=False)
        elif self._may_need_taking_over():
            config = replace(config, verbatim=False)
            why = f"so that a call that {policy.server.name} breaks off can be corrected"
            self.record.notes.add("repaired", f"the reply is written anew, {why}")
        cap = min(filter(None, (request.max_tokens, config.profile.max_output_tokens)), default=None)
        limits = Limits(cap, policy.window)
        if policy.repairs and (writer.CAN_TAKE_OVER or not config.verbatim):
            accepted = [each for correction in self.call.corrections for each in correction.reply.message.calls]
            hides_errors = policy.server.hides_parse_errors and config.dialect.name != "chat"  # chat has a sign of it
            context = RepairContext(limits, calls_are_text, writer.WANTS_INTEGERS, accepted, hides_errors)
            config = replace(config, forgiving=True, filters=repairs_for(request, context))
        elif calls_are_text and request.tools:
            config = replace(config, filters=[partial(TextCalls, limits=limits, expected=True)])
        if self.call.dropped_tools and self.call.dropped_tools.had_text and self.call.shape != "whole":
            config = replace(config, filters=[*config.filters, OnlyCalls])  # the client has an answer in words already
        return config

    def _may_need_taking_over(self) -> bool:
        """Whether a tap's reply must be ours from its start, since a correction could not follow its own frames."""
        policy, call = self.progress.policy, self.call
        if call.inbound.dialect.writer.CAN_TAKE_OVER or not (self.sent.is_tap and call.request.tools):
            return False
        return policy.repairs and policy.server.parses_calls

    async def check(self, reply: Reply, can_follow_up: bool) -> ModelCall | None:
        """Learn what the reply shows, and return a follow-up if one would get the client a better reply."""
        call, policy = self.call, self.progress.policy
        if call.dropped_tools:
            self._judge_tools_as_text(call.dropped_tools, reply)
        if mistake := reply.end.mistake:
            if policy.repairs and can_follow_up and may_correct(call):
                return call.with_correction(Correction(reply, mistake))
            return None
        if reply.end.failure or call.destination.upstream.is_vendor:
            return None
        if policy.tool_calls == "auto" and reply.message.calls and not has_tools_as_text(self.sent):
            self._trust_native_tools()

        loss = await self._lost_input(reply)
        if isinstance(loss, ToolsDropped):
            return self._after_dropped_tools(loss, can_follow_up=can_follow_up)
        if loss:
            self._caution_of_cut(loss)
        elif policy.trims:
            self._calibrate_trim(reply)
        return None

    async def _lost_input(self, reply: Reply) -> PromptCut | ToolsDropped | None:
        destination, inbound = self.call.destination, self.call.inbound
        facts = self.knowledge.known_facts(destination)
        if facts.server and not facts.window:  # this call has loaded the model, so its server can say now
            await self.knowledge.ask_now(destination, inbound)
            facts = self.knowledge.known_facts(destination)
            self.record.detail.window = facts.window
        window = None if facts.server.refuses_long_prompts else facts.window
        request, size = self.sent.after_steps, len(inbound.body)
        return lost_input(request, size, reply, window, drops_messages=facts.server.drops_old_messages)

    def _caution_of_cut(self, cut: PromptCut) -> None:
        facts = self.knowledge.known_facts(self.call.destination)
        verdict = "so it cut the prompt"
        if not cut.is_certain:
            verdict = f"which is more than its window of {facts.window:,}, so it has probably cut the prompt"
        counts = f"the server counted {cut.counted:,} input tokens of about {cut.sent:,} sent"
        self._caution("input_lost", f"{counts}, {verdict}: {facts.server.how_to_enlarge}")

    def _after_dropped_tools(self, loss: ToolsDropped, *, can_follow_up: bool) -> ModelCall | None:
        if self._keeps_native_tools():
            return None
        if self.progress.policy.tool_calls == "auto" and can_follow_up:
            return self.call.with_tools_as_text(loss)
        cure = "Use --tool-calls prompted, or a chat template that takes tools (llama-server needs --jinja)"
        counts = f"the server counted {loss.counted:,} input tokens"
        self._caution("tools_dropped", f"{counts}, so it left the tools out. {cure}")
        return None

    def _judge_tools_as_text(self, before: ToolsDropped, reply: Reply) -> None:
        """Test the guess that the server dropped the tools. It holds if the request is now longer, or gets a call."""
        counted = reply.end.usage.input_tokens if reply.end.usage else None
        if reply.message.calls or (counted or 0) > before.counted * _MORE_WITH_TOOLS:
            evidence = "the server left them out of the prompt"
            self._learn(self.progress.search.key.named(Workaround(PromptedTools(), Scope.MODEL), evidence))
        elif counted:  # so that no later call pays for the same guess
            self._trust_native_tools()

    def _trust_native_tools(self) -> None:
        if not self._keeps_native_tools():
            self._learn(self.progress.search.key.named(_NATIVE_TOOLS, ""))

    def _keeps_native_tools(self) -> bool:
        return any(_NATIVE_TOOLS in each.workarounds for each in self.knowledge.workarounds.current(self.model))

    def _calibrate_trim(self, reply: Reply) -> None:
        """A server that cuts a prompt in silence never refuses, so its count is all that shows dense text."""
        policy, search = self.progress.policy, self.progress.search
        counted = reply.end.usage.input_tokens if reply.end.usage else None
        if not (policy.window and counted and counted > policy.window / 2):
            return
        fitting = request_tokens(self.sent.after_steps) / counted * room_for_input(self.call, policy.window)
        if fitting < (trim_budget(self.call, policy, search.workarounds) or 0) * _LEAST_TRIM_CHANGE:
            trim = TrimTo(int(fitting * _LEAST_TRIM_CHANGE), policy.window)
            evidence = f"the server counted {counted:,} tokens, of a window of {policy.window:,}"
            self._learn(search.key.named(Workaround(trim, Scope.CONVERSATION, is_stated=True), evidence))

    def _learn(self, learned: LearnedWorkaround) -> None:
        self.knowledge.learn(self.model, self.progress.search.key, [learned])

    def _caution(self, kind: CautionKind, text: str) -> None:
        """Each call gets its caution, and the log one for all."""
        self.record.notes.caution(kind, text)
        model, upstream = self.model.model, self.model.upstream
        self.warnings.once(f"{model} at {upstream}: {text}", (model, upstream, kind))
