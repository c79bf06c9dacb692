"""Follows each stream of a service: its figures, its span and its place in the log."""

import logging
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING

from serve_app.config import Config
from serve_app.events import Done, Ending, Failed
from serve_app.observability.metrics import GAP_BOUNDS, Histogram, tally
from serve_app.observability.scope import work_on
from serve_app.requests import Caller, ModelRequest

if TYPE_CHECKING:
    from serve_app.observability.spans import Spans

NO_MODEL = "none"
UNKNOWN_MODEL = "unknown"
_SERVER_FAULTS = ("internal", "provider", "unavailable", "timeout")

logger = logging.getLogger(__name__)
_current: ContextVar["Watch | None"] = ContextVar("watch", default=None)


class Watcher:
    def __init__(self, service: str, config: Config, spans: "Spans | None" = None) -> None:
        self._service, self._spans, self._config = service, spans, config
        self._default = config.service_models.get(service, config.model)
        tally(service, NO_MODEL if service == "library" else self._default)
        if service == "llm":
            for model in config.models:
                others = config.fallback_order(model)[1:]
                tally(service, model).fallbacks.update(dict.fromkeys(others, 0))

    def __call__(self, request: object, caller: Caller) -> "Watch":
        """A name that is not in the config is no label, or callers could add series at will."""
        model = (request.model or self._default) if isinstance(request, ModelRequest) else None
        label = (self._config.model_key(model) or UNKNOWN_MODEL) if model else NO_MODEL
        return Watch(self._service, label, caller, self._spans)


class Watch:
    """One stream. The service is to be given `caller`, which names this stream's span."""

    def __init__(self, service: str, model: str, caller: Caller, spans: "Spans | None") -> None:
        self._service, self._model = service, model
        self._began, self._last = monotonic(), 0.0
        self._scope = work_on(caller.request_id)
        self._span = spans and spans.start(service, model, caller)
        self.caller = self._span.caller if self._span else caller
        self._tally = tally(service, model)
        self._tally.open += 1
        _current.set(self)

    def token(self) -> None:
        now = monotonic()
        if self._last:
            self._tally.gaps.observe(now - self._last)
        else:
            self._tally.first_token.observe(now - self._began)
            if self._span:
                self._span.first_token()
        self._last = now

    def adopt(self, times: "TokenTimes") -> None:
        """Counts tokens that went past this process."""
        if times.first is not None:
            self._tally.first_token.observe(self._handed_over - self._began + times.first)
            self._tally.gaps.add(times.gaps)

    def handing_over(self) -> None:
        self._handed_over = monotonic()

    def answered_by(self, model: str) -> None:
        if model != self._model:
            self._tally.fallbacks[model] += 1
            self._tally.open -= 1
            self._model, self._tally = model, tally(self._service, model)
            self._tally.open += 1

    def end(self, ending: Ending | None) -> None:
        """With None, the caller has left."""
        counts = self._tally
        counts.open -= 1
        counts.ended += 1
        match ending:
            case None:
                counts.cancels += 1
            case Done():
                counts.tokens_in += _count(ending.in_token)
                counts.tokens_out += _count(ending.out_token)
            case Failed(code):
                # A user's generator can make up a code.
                counts.errors[code if code in counts.errors else "internal"] += 1
                if code in _SERVER_FAULTS:
                    logger.warning("%s failed with model %s: %s", self._service, self._model, code)
        if self._span:
            self._span.end(ending)
        self._scope.open = False


class TokenTimes:
    """When a stream's tokens came, for the watch of another process."""

    def __init__(self) -> None:
        self.first: float | None = None
        self.gaps = Histogram(GAP_BOUNDS)
        self._last = monotonic()

    def token(self) -> None:
        now = monotonic()
        if self.first is None:
            self.first = now - self._last
        else:
            self.gaps.observe(now - self._last)
        self._last = now


def current_watch() -> Watch | None:
    """That of the innermost service which this task has called."""
    return _current.get()


def answering(model: str) -> None:
    """The `llm` service names the model that has begun to answer, which may be a fallback."""
    if watch := current_watch():
        watch.answered_by(model)


def _count(reported: object) -> int:
    """Whatever a provider reports, a counter only rises."""
    return max(reported, 0) if isinstance(reported, int) else 0
