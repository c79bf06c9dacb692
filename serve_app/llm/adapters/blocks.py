"""Replies made of numbered blocks, as in Messages and Converse."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

from serve_app.events import Event, Reasoning
from serve_app.llm.adapters.parsing import Call, MessageT, ReplyParser
from serve_app.llm.adapters.turns import Json


@dataclass
class Thought:
    """Claude wants its reasoning back, unchanged and signed, beside the calls that it led to."""

    pieces: list[str] = field(default_factory=list)
    signature: str = ""
    redacted: str = ""


class BlockParser(ReplyParser[MessageT]):
    def __init__(self, model_id: str) -> None:
        super().__init__(model_id)
        self._thoughts: dict[str, Thought] = {}
        self._open_calls: dict[str, Call] = {}

    @abstractmethod
    def block_of(self, thought: Thought) -> Json: ...

    def think(self, index: Any, text: Any, signature: Any, redacted: Any) -> None:
        thought = self._thoughts.get(str(index)) or self._thoughts.setdefault(str(index), Thought())
        if isinstance(text, str):
            thought.pieces.append(text)
            self.emit(Reasoning, text)
        thought.signature += str(signature or "")
        thought.redacted += str(redacted or "")

    def begin_call(self, index: Any, call_id: Any, name: Any) -> None:
        self.calls.append(Call(call_id, name))
        self._open_calls[str(index)] = self.calls[-1]

    def add_arguments(self, index: Any, arguments: Any) -> None:
        """Those of a tool that the vendor runs itself are left out, as that call is."""
        if call := self._open_calls.get(str(index)):
            call.add(arguments)

    def ending(self) -> list[Event]:
        if self.calls:
            signed = [t for t in self._thoughts.values() if t.signature or t.redacted]
            self.calls[0].state = [self.block_of(thought) for thought in signed]
        return super().ending()
