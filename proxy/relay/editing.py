"""Make a variant's edits in a call, as soon as it is known what the call is for and where it goes."""

from dataclasses import replace

from proxy.agents.editing import EDITED_PURPOSES, finders_for, never_edited
from proxy.agents.volatile import working_folder
from proxy.base.once import Warnings
from proxy.base.settings import Settings
from proxy.relay.call.record import CallRecord
from proxy.relay.upstreams.logins import LoginUpstream
from proxy.relay.upstreams.routing import Destination
from shims.dialect import Dialect
from shims.jsonio import dumps
from shims.model import Request
from shims.notes import Notes
from shims.request.edits.applying import edited_json, edited_request
from shims.request.edits.edits import Edits
from shims.request.outgoing import ClientRequest


class Editing:
    def __init__(self, settings: Settings) -> None:
        self._edits = settings.variant.edits if settings.variant else Edits()
        self._has_edits = bool(self._edits.labels)
        self._warnings = Warnings()

    def edited(
        self, asked: ClientRequest, own: Request, dialect: Dialect, destination: Destination, record: CallRecord
    ) -> ClientRequest:
        """The request as the agent would have written it with the edits. The record keeps both.

        `own` is what its JSON alone decodes to, without any conversation that it continues.
        """
        if not (self._has_edits and record.call.purpose in EDITED_PURPOSES):
            return asked
        if isinstance(destination.upstream, LoginUpstream):
            warning = never_edited(record.caller.agent, self._edits)
            record.notes.caution("not_edited", f"the variant's edits were not made: {warning}")
            self._warnings.once(f"the variant's edits are not made: {warning}")
            return asked

        finders, notes = finders_for(record.caller.name), Notes()
        doc = edited_json(asked.doc, dialect, own, self._edits, finders, notes)
        if own.continues:  # its earlier turns are in no JSON, and were remembered as the agent wrote them
            request = edited_request(asked.request, self._edits, finders, notes)
        else:
            request = dialect.decode(doc, asked.route, Notes())
        record.notes.absorb(notes)
        if self._edits.system_prompt:
            self._check_folder(asked.request, request, record)
        if doc == asked.doc:
            return replace(asked, request=request)
        body = dumps(doc)
        record.edited(body)
        return replace(asked, body=body, doc=doc, request=request)

    def _check_folder(self, unedited: Request, edited: Request, record: CallRecord) -> None:
        """A prompt that was copied from another run can send the model to that run's folder."""
        real, told = (working_folder(record.caller.name, each) for each in (unedited, edited))
        if real and told and real != told:
            text = f"the variant's system prompt names the working folder {told}, but the agent works in {real}"
            record.notes.caution("other_folder", f"{text}. Take that line out of the prompt's file")
            self._warnings.once(text, told)
