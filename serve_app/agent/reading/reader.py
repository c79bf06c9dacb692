"""What the ways of reading a step have in common."""

from abc import ABC, abstractmethod

from serve_app.events import Event, Text, Thought, ToolCall


class Reader(ABC):
    """Turns a model's text into thoughts and the answer, and gathers its calls."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.thought: list[str] = []
        self.answer_began = False
        self.cut = False  # the rest of the reply is made up
        self._thinking = False
        self._events: list[Event] = []

    @abstractmethod
    def passes(self, text: str) -> bool:
        """True if this piece is the answer's next as it stands, and needs no `feed`."""

    @abstractmethod
    def _read(self, text: str, last: bool) -> None: ...

    def feed(self, text: str) -> list[Event]:
        self._read(text, last=False)
        return self._take()

    def reason(self, text: str) -> list[Event]:
        self._think(text, keep=False)
        return self._take()

    def finish(self) -> list[Event]:
        self._read("", last=True)
        return self.break_off()

    def break_off(self) -> list[Event]:
        """Drops what is held back, since it may be half of a marker."""
        self._end_thought()
        return self._take()

    def _think(self, text: str, keep: bool = True) -> None:
        """What is kept is shown to the model again in later steps."""
        if text:
            self._thinking = True
            self._events.append(Thought(text))
            if keep:
                self.thought.append(text)

    def _end_thought(self) -> None:
        if self._thinking:
            self._thinking = False
            self._events.append(Thought("", last=True))

    def _answer(self, text: str) -> None:
        if text:
            self._end_thought()
            self.answer_began = True
            self._events.append(Text(text))

    def _take(self) -> list[Event]:
        events, self._events = self._events, []
        return events
