"""Reads a `<think>` block at the start of an answer as reasoning."""

from serve_app.events import Event, Reasoning, Text

OPENING, CLOSING = "<think>", "</think>"
MAX_LEADING_BLANKS = 32


class ThinkSplitter:
    """Holds text back only while it could still be a tag."""

    def __init__(self) -> None:
        self.over = False  # from here on, every event passes unchanged
        self._read = self._before
        self._held = ""
        self._reasoned = False

    def feed(self, event: Event) -> list[Event]:
        if self.over or type(event) is Reasoning:
            return [event]
        held, self._held = self._held, ""
        if type(event) is Text:
            return self._read(held + event.text)
        self.over = True
        kind = Reasoning if self._read == self._inside else Text
        return [kind(held), event] if held else [event]

    def _before(self, text: str) -> list[Event]:
        start = text[:MAX_LEADING_BLANKS].lstrip() + text[MAX_LEADING_BLANKS:]
        if start.startswith(OPENING):
            self._read = self._inside
            return self._inside(start.removeprefix(OPENING))
        if OPENING.startswith(start):
            self._held = text
            return []
        self.over = True
        return [Text(text)]

    def _inside(self, text: str) -> list[Event]:
        thought, closed, answer = (text if self._reasoned else text.lstrip()).partition(CLOSING)
        if not closed and (at := thought.rfind("<")) >= 0 and CLOSING.startswith(thought[at:]):
            thought, self._held = thought[:at], thought[at:]
        events: list[Event] = []
        if thought:
            self._reasoned = True
            events.append(Reasoning(thought))
        if closed:
            self._read = self._after
            events += self._after(answer)
        return events

    def _after(self, text: str) -> list[Event]:
        text = text.lstrip("\r\n")  # spaces may be the answer's own indentation
        self.over = bool(text)
        return [Text(text)] if text else []
