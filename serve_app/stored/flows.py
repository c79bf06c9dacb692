"""A flow is a named choice of model and parameters."""

from collections.abc import Iterable
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.stored.store import Store

FLOW = "flow"
DEFAULT = "default"


class Flow(msgspec.Struct, frozen=True):
    """`settings` are fields of a `ModelRequest`. `rag_settings` go before them in RAG."""

    id: str
    description: str = ""
    blueprint: str = "everything"
    parameters: dict[str, Any] = {}  # as the user gave them
    settings: dict[str, Any] = {}
    rag_settings: dict[str, Any] = {}

    def settings_for(self, service: str) -> dict[str, Any]:
        return self.settings | self.rag_settings if service.endswith("-rag") else self.settings


BUILT_IN = Flow(DEFAULT, "The server's own choice of model")
decode_flow = msgspec.json.Decoder(Flow).decode


async def find_flow(store: Store, workspace: str, flow_id: str) -> Flow:
    flows = (await store.get(workspace)).of(FLOW)
    if flow_id not in flows and flow_id != DEFAULT:
        flows = (await store.fresh(workspace)).of(FLOW)  # another gateway may have just started it
    if flow_id in flows:
        return decode_flow(flows[flow_id])
    if flow_id == DEFAULT:
        return BUILT_IN
    raise unknown_flow(flow_id, flows)


def unknown_flow(flow_id: str, flows: Iterable[str]) -> HeadwaterError:
    known = ", ".join(sorted({DEFAULT, *flows}))
    return HeadwaterError(
        "not-found", f"unknown flow {flow_id!r:.200}; this server has {known:.1000}"
    )
