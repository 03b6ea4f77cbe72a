"""Who or what holds each thing, as things are put, moved and swapped."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from interp.errors import InterpError
from interp.reading.sentences import Span
from interp.reading.values import Value

NOTHING = "nothing"
MAX_STEPS = 500


@dataclass(frozen=True)
class Change:
    """One step: `holder` gets `thing`. A swap is two, which share an `event` and a `span`.

    `source` is the holder that had the thing, if any. `origin` names the step that gave it to the
    source, or is the source itself if it had it from the start. It is None if the thing is new, or
    if the source had been emptied. `span` is the sentence of the question that asks for the change.
    """

    holder: str
    thing: str
    source: str | None
    origin: str | None
    event: int
    span: Span

    @property
    def name(self) -> str:
        return f"{self.holder}@{self.event}"


@dataclass
class Story:
    """Holders with one thing each, or none. Steps count from 1 in the order of `changes`."""

    start: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    asked: str = ""
    #: What each holder has after the changes so far, and the `origin` of that.
    now: dict[str, tuple[str, str | None]] = field(default_factory=dict)

    def begin(self, holder: str, thing: str) -> None:
        if holder in self.start:
            raise InterpError(f"The start names {holder} twice, and each holds one thing at most.")
        self.start[holder], self.now[holder] = thing, (thing, holder)

    def held_by(self, holder: str) -> str:
        if holder not in self.now:
            raise InterpError(f"The start does not say what {holder} holds.")
        return self.now[holder][0]

    def put(self, thing: str, holder: str, span: Span) -> None:
        self._happen([Change(holder, thing, None, None, self._event, span)])

    def empty(self, holder: str) -> None:
        self.now[holder] = NOTHING, None

    def move(self, source: str, holder: str, span: Span) -> None:
        self._happen([self._take(source, holder, span)])
        self.empty(source)

    def swap(self, first: str, second: str, span: Span) -> None:
        self._happen([self._take(first, second, span), self._take(second, first, span)])

    def replay(self, given: Mapping[str, Value]) -> dict[str, Value]:
        """The thing of every input and step by name, where those in `given` take that one."""
        things: dict[str, Value] = dict(self.start)
        for change in self.changes:
            computed = things[change.origin] if change.origin else change.thing
            things[change.name] = given.get(change.name, computed)
        return things

    @property
    def _event(self) -> int:
        return self.changes[-1].event + 1 if self.changes else 1

    def _take(self, source: str, holder: str, span: Span) -> Change:
        if source == holder:
            raise InterpError(f"It names {holder} twice.")
        return Change(holder, self.held_by(source), source, self.now[source][1], self._event, span)

    def _happen(self, changes: list[Change]) -> None:
        for change in changes:
            self.changes.append(change)
            self.now[change.holder] = change.thing, change.name
        if len(self.changes) > MAX_STEPS:
            raise InterpError(f"There are more than {MAX_STEPS} steps.")
