"""The tokens of one call: as the provider reports them, or else as estimated from the events."""

from serve_app.events import (
    Action,
    Done,
    Event,
    Failed,
    Observation,
    Reasoning,
    Result,
    Sources,
    Spent,
    Started,
    Text,
    ToolCall,
)
from serve_app.requests import ModelRequest, Request

CHARACTERS_PER_TOKEN = 4


def tokens_in(text: str) -> int:
    """By bytes, since scripts other than Latin take more tokens for a character."""
    return len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN or 1


class Bill:
    def __init__(self, request: Request, model: str | None) -> None:
        self.model, self.estimated, self._reached_model = model, True, False
        self.in_tokens = self.out_tokens = self._context = 0
        self._itemized = not isinstance(request, ModelRequest)
        if not self._itemized:
            asked = request.model_dump_json(exclude_defaults=True)
            self.in_tokens = self._context = tokens_in(asked)

    @property
    def tokens(self) -> int:
        return self.in_tokens + self.out_tokens

    @property
    def spent(self) -> Spent:
        return Spent(self.model, self.in_tokens, self.out_tokens, self.estimated)

    def note(self, event: Event) -> None:
        """A reader in a hurry adds streamed pieces to `out_tokens` itself."""
        match event:
            case Spent():
                if not self._itemized:
                    self._itemized, self.in_tokens, self.out_tokens = True, 0, 0
                self.estimated = event.estimated or (self.estimated and self.tokens > 0)
                self.model = event.model or self.model
                self.in_tokens += event.in_token
                self.out_tokens += event.out_token
            case _ if self._itemized:
                pass
            case Done():
                self.model = event.model or self.model
                reported_in, reported_out = _reported(event.in_token), _reported(event.out_token)
                self.estimated = not reported_in or bool(self.out_tokens and not reported_out)
                self.in_tokens = reported_in or self.in_tokens
                self.out_tokens = reported_out or self.out_tokens
            case Started():
                self.model, self._reached_model = event.model, True
            case Text() | Reasoning():
                self.out_tokens += tokens_in(event.text)
            case ToolCall():
                self.out_tokens += tokens_in(event.name + event.arguments)
            case Result():
                self.out_tokens += tokens_in(str(event.value))
            case Sources():
                self.in_tokens += sum(tokens_in(source.text) for source in event.sources)
            case Action():  # the model will be sent the whole run again
                self.out_tokens += tokens_in(event.tool + str(event.arguments))
                self.in_tokens += self._context + self.out_tokens
            case Observation() if event.text:
                self._context += (tokens := tokens_in(event.text))
                self.in_tokens += tokens
            case Failed() if not (self._reached_model or self.out_tokens):
                self.in_tokens = 0


def _reported(count: object) -> int:
    """Some providers report 0 for what they did not count, and a user's generator anything."""
    return count if isinstance(count, int) and 0 < count < 2**40 else 0
