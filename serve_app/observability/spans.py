"""An OpenTelemetry span for each call of a service. It holds no text of a request or an answer."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from serve_app.errors import SetupError
from serve_app.events import Done, Ending, Failed
from serve_app.requests import Caller

_W3C = TraceContextTextMapPropagator()


class Spans:
    """The provider is not made the global one, so no library's spans, with their text, join in."""

    def __init__(self, exporters: Sequence[str]) -> None:
        installed = entry_points(group="opentelemetry_traces_exporter")
        if missing := set(exporters) - installed.names:
            raise SetupError(
                f"the OTEL_* variables ask for the exporter {missing.pop()}, which is not "
                f"installed; these are: {', '.join(sorted(installed.names))}"
            )
        named = Resource.create({"service.name": "headwater"})
        self._provider = TracerProvider(resource=named.merge(OTELResourceDetector().detect()))
        for name in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(installed[name].load()()))
        self._tracer = self._provider.get_tracer("headwater")

    def start(self, service: str, model: str, caller: Caller) -> "Span":
        parent = _W3C.extract({"traceparent": caller.traceparent or ""}, Context())
        attributes = {"headwater.request_id": caller.request_id, "gen_ai.request.model": model}
        return Span(
            self._tracer.start_span(service, parent, trace.SpanKind.SERVER, attributes), caller
        )

    def close(self) -> None:
        self._provider.shutdown()


class Span:
    def __init__(self, span: trace.Span, caller: Caller) -> None:
        self._span = span
        headers: dict[str, str] = {}
        _W3C.inject(headers, trace.set_span_in_context(span))
        self.caller = caller.model_copy(update={"traceparent": headers.get("traceparent")})

    def first_token(self) -> None:
        self._span.add_event("first token")

    def end(self, ending: Ending | None) -> None:
        match ending:
            case None:
                self._span.set_attribute("headwater.cancelled", True)
            case Failed():
                self._span.set_attribute("error.type", ending.code)
                self._span.set_status(trace.StatusCode.ERROR)
            case Done():
                self._span.set_attribute("gen_ai.response.finish_reasons", [ending.finish_reason])
                reported = {
                    "gen_ai.response.model": ending.model,
                    "gen_ai.usage.input_tokens": ending.in_token,
                    "gen_ai.usage.output_tokens": ending.out_token,
                }
                self._span.set_attributes({k: v for k, v in reported.items() if v is not None})
        self._span.end()
