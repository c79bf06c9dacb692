"""Turns spans on when OpenTelemetry's own variables name an exporter."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from serve_app.observability.spans import Spans


def exporter_names() -> list[str]:
    """As the exporters' packages register them."""
    if _variable("SDK_DISABLED").lower() == "true":
        return []
    named = _variable("TRACES_EXPORTER") or ("otlp" if _otlp_variable("ENDPOINT") else "")
    protocol = _otlp_variable("PROTOCOL") or "http/protobuf"
    otlp = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}.get(protocol, protocol)
    names = [name.strip().lower() for name in named.split(",")]
    return [otlp if name == "otlp" else name for name in names if name not in ("", "none")]


@asynccontextmanager
async def open_spans() -> AsyncIterator["Spans | None"]:
    if not (names := exporter_names()):
        yield None
        return
    from serve_app.observability.spans import Spans

    spans = Spans(names)
    try:
        yield spans
    finally:
        await asyncio.to_thread(spans.close)


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def _otlp_variable(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")
