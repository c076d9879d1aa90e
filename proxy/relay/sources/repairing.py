"""Have a model's slips mended, and have it make a call again that is past repair."""

from dataclasses import replace
from functools import partial

from proxy.relay.call.model_call import ModelCall
from proxy.relay.call.record import CallRecord
from proxy.relay.sources.source import Sequel, Source, SourceResponse
from shims.model import Reply, ToolCall
from shims.reply.pipes import PipeConfig
from shims.reply.repairs import RepairContext, repairs_for
from shims.reply.repairs.calls import Limits
from shims.request.steps.correction import Correction
from shims.request.steps.prompted import prompted_tools

_MAX_CORRECTIONS = 2


class Repairing:
    """Puts the repair filters on each reply of a model that the user chose. A vendor's own agent gets none."""

    def __init__(self, inner: Source) -> None:
        self._inner = inner

    async def open(self, call: ModelCall, record: CallRecord) -> SourceResponse:
        if not (call.understood and call.is_on_chosen_model):
            return await self._inner.open(call, record)
        return await self._open(call, record, ())

    async def _open(self, call: ModelCall, record: CallRecord, corrections: tuple[Correction, ...]) -> SourceResponse:
        response = await self._inner.open(
            replace(call, steps=(*corrections, *call.steps)) if corrections else call, record
        )
        writer = call.inbound.dialect.writer
        if response.config.verbatim and not writer.CAN_TAKE_OVER:
            return response
        may_ask_again = len(corrections) < _MAX_CORRECTIONS and not call.request.continues
        circumstances = RepairContext(
            limits=Limits(_output_cap(call, response.config), record.detail.window),
            calls_are_text=prompted_tools in call.steps,
            wants_integers=writer.WANTS_INTEGERS,
            accepted=_accepted_calls(corrections),
        )
        config = replace(response.config, forgiving=True, filters=repairs_for(call.request, circumstances))
        response = replace(response, config=config)
        return response.reviewed_by(partial(self._review, call, record, corrections)) if may_ask_again else response

    def _review(
        self, call: ModelCall, record: CallRecord, corrections: tuple[Correction, ...], reply: Reply
    ) -> Sequel | None:
        mistake = reply.end.mistake
        if mistake is None:
            return None

        async def ask_again() -> SourceResponse:
            response = await self._open(call, record, (*corrections, Correction(reply, mistake)))
            again = " again" if corrections else ""
            record.notes.repair(
                f"a tool call was{again} past repair ({mistake.why}), so the model was told and asked anew"
            )
            return response

        return ask_again


def _output_cap(call: ModelCall, config: PipeConfig) -> int | None:
    return min(filter(None, (call.request.max_tokens, config.profile.max_output_tokens)), default=None)


def _accepted_calls(corrections: tuple[Correction, ...]) -> list[ToolCall]:
    return [call for correction in corrections for call in correction.reply.message.calls]
