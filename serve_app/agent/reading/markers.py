"""Reads `Thought:`, `Action:`, `Args:` and `Final Answer:` out of text as it streams."""

import re

from serve_app.agent.reading.calls import ANSWERING, answer_in, read_call
from serve_app.agent.reading.patterns import Part, endings
from serve_app.agent.reading.reader import Reader
from serve_app.events import ToolCall

_NO_TOOL = re.compile(r"((no|none|n/a)([ .].*)?)?", re.IGNORECASE)
_COULD_LEAD_TO_MARKER = frozenset("\n<`")  # a backtick quotes the tag that follows it


class MarkerReader(Reader):
    """A reply that starts with no marker is the answer. After `Final Answer:` nothing is one."""

    def __init__(self, tools: frozenset[str]) -> None:
        super().__init__()
        self._tools = tools
        self._partial = endings(tools, True)
        self._part = Part.START
        self._held = ""
        self._before = "\n"  # the last characters read, for the patterns that look behind
        self._trimming = False
        self._lead = ""  # goes before the next text of the answer
        self._fenced = False
        self._call: list[str] = []
        self._free = self._mid_line = False

    def passes(self, text: str) -> bool:
        if self._thinking:
            return False
        return self._free or (self._mid_line and _COULD_LEAD_TO_MARKER.isdisjoint(text))

    def _read(self, text: str, last: bool) -> None:
        patterns = endings(self._tools, False) if last else self._partial
        at, text = len(self._before), self._before + self._held + text
        while not self.cut:
            pattern, starting = patterns[self._part], self._part is Part.START
            found = pattern.match(text, at) if starting else pattern.search(text, at)
            if starting and not found:
                self._part = Part.UNMARKED
                continue
            end = found.start() if found else len(text)
            self._give(text[at:end])
            at = end
            if not found or (found.end() == len(text) and not last):
                break
            self._cross(found)
            at = found.end()
        self._before, self._held = text[max(at - 2, 0) : at], text[at:]
        if last:
            self._end_call(last=True)
        flowing = not (self._held or self._trimming) and self.answer_began
        self._free = flowing and self._part is Part.ANSWER
        unmarked = self._part is Part.UNMARKED or self._part is Part.UNMARKED_CODE
        self._mid_line = flowing and unmarked and not text.endswith(("\n", "`"))

    def _give(self, text: str) -> None:
        if self._trimming:
            text = text.lstrip()
        if not text:
            return
        self._trimming = False
        match self._part:
            case Part.THOUGHT | Part.THINK_BLOCK:
                self._think(text, keep=self._part is Part.THOUGHT)
            case Part.CALL:
                self._call.append(text)
            case _ if self.answer_began or not text.isspace():
                self._answer(self._lead + text)
                self._lead = ""
            case _:
                self._lead += text

    def _cross(self, marker: re.Match[str]) -> None:
        found = {kind for kind, text in marker.groupdict().items() if text}
        if "code" in found:
            self._give(marker[0])
            self._part = Part.UNMARKED_CODE if self._part is Part.UNMARKED else Part.UNMARKED
            return
        self._end_thought()
        self._end_call()
        self._trimming, self._lead = True, ""
        self._fenced |= "fence" in found
        if "action" in found or "call_tag" in found:
            self._part = Part.CALL
            self._call = [marker["call"]] if "call" in found else []
            self._trimming = not self._call
        elif "observation" in found or self.calls:
            self.cut = True
        elif "answer" in found:
            self._part = Part.FENCED_ANSWER if self._fenced else Part.ANSWER
            closing = marker.string[marker.end("answer") : marker.end()]
            if "bold" in found and marker["bold"] not in closing:
                self._lead = marker["bold"]  # it closes within the answer
        elif "thought" in found:
            self._part = Part.THOUGHT
        elif "think" in found:
            self._part = Part.THINK_BLOCK
        elif "think_end" in found:
            self._part = Part.START

    def _end_call(self, last: bool = False) -> None:
        name, rest = read_call("".join(self._call))
        self._call = []
        if name in self._tools or not (_NO_TOOL.fullmatch(name) or ANSWERING.fullmatch(name)):
            self.calls.append(ToolCall("", name, rest))
        elif last and not self.calls and ANSWERING.fullmatch(name):
            self._answer(answer_in(rest))
