"""From a session's calls to the versions of their prompts."""

from dataclasses import dataclass

from proxy.base.settings import Settings
from proxy.reports.analysis.prompts.catalogue import Catalogue
from proxy.reports.analysis.timeline import Timeline
from proxy.store.archive import Archive


@dataclass(frozen=True)
class PromptLink:
    version: str
    url: str


def prompt_links(archive: Archive, timeline: Timeline, settings: Settings) -> dict[int, PromptLink]:
    """The links to prompts by call number. Only this session is read, and the one that it resumed."""
    resumed = archive.session_named(timeline.continues) if timeline.continues else None
    catalogue = Catalogue(archive, settings, sessions=list(filter(None, [timeline.session, resumed])))
    links = {}
    for step in timeline.model_steps:
        if sighting := catalogue.sighting_of(step.call):
            version = sighting.version.id
            links[step.number] = PromptLink(version, f"/prompts/{version}?call={step.call.id}")
    return links
