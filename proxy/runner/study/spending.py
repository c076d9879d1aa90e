"""What a study has spent so far, on every machine, with the runs that went unscored or are under way."""

from dataclasses import dataclass

from proxy.base.pricing import call_cost
from proxy.base.records import Session
from proxy.base.settings import Settings
from proxy.store.archive import Archive
from proxy.store.studies import Trial, sessions_of


@dataclass(frozen=True, slots=True)
class Spent:
    tokens: int = 0
    dollars: float = 0  # for the calls that have a price, or an estimate of one
    unpriced: frozenset[str] = frozenset()  # models that have no price, or report no usage

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(self.tokens + other.tokens, self.dollars + other.dollars, self.unpriced | other.unpriced)


class Meter:
    """Adds up what trials have spent. The calls of a trial that has ended are read only once."""

    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._settings = settings
        self._ended: dict[str, Spent] = {}

    def read(self, trials: list[Trial]) -> Spent:
        unread = [trial for trial in trials if trial.session and trial.session not in self._ended]
        sessions = sessions_of(self._archive, unread)
        total = Spent()
        for trial in trials:
            if trial.session is None:
                continue
            spent = self._ended.get(trial.session) or self._of_session(sessions.get(trial.session))
            if trial.state != "running":
                self._ended[trial.session] = spent
            total += spent
        return total

    def _of_session(self, session: Session | None) -> Spent:
        total = Spent()
        for call in self._archive.calls(session) if session else []:
            if call.kind == "generate":
                cost = call_cost(call, self._settings, estimate=True)
                unpriced = [call.model or "unnamed"] if cost is None else []
                total += Spent(call.usage.total_tokens, cost or 0, frozenset(unpriced))
        return total
