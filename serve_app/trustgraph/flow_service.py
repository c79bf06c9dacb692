"""The `flow` service. Every flow has every service, so a blueprint is only a label."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import msgspec

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.requests import ModelRequest
from serve_app.stored.flows import BUILT_IN, DEFAULT, FLOW, Flow, decode_flow, unknown_flow
from serve_app.stored.store import Changes, Snapshot
from serve_app.trustgraph.operations import Context, Replies, field_of, served
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields

_FlowId = Annotated[str, msgspec.Meta(pattern=r"\A[^/\x00-\x1f]{1,200}\Z")]
# Each parameter's field of the request, and whether it is for RAG alone.
_PARAMETERS = {
    "model": ("model", False),
    "temperature": ("temperature", False),
    "max-tokens": ("max_tokens", False),
    "llm-model": ("model", False),
    "llm-temperature": ("temperature", False),
    "llm-rag-model": ("model", True),
    "llm-rag-temperature": ("temperature", True),
}
# How documents that are loaded through the flow get their graph.
_GRAPH, _GRAPH_CHOICES = "graph", ("fast", "llm")
_DEFINITION = {
    "description": "Every service, with the flow's choice of model",
    "tags": [],
    "parameters": {
        name: {"description": name, "order": n} for n, name in enumerate([*_PARAMETERS, _GRAPH])
    },
    "interfaces": {},
}


async def serve(context: Context, fields: Fields) -> Replies:
    yield await served(OPERATIONS, fields.get("operation"))(context, fields)


def records_of(snapshot: Snapshot) -> dict[str, str]:
    """Each flow as clients of either line read it."""
    return {name: _record(flow) for name, flow in _flows_in(snapshot).items()}


def _flows_in(snapshot: Snapshot) -> dict[str, Flow]:
    return {DEFAULT: BUILT_IN} | {name: decode_flow(f) for name, f in snapshot.of(FLOW).items()}


async def _flows(context: Context) -> dict[str, Flow]:
    return _flows_in(await context.store.fresh(context.config_owner))


def _record(flow: Flow) -> str:
    record = {"description": flow.description, "parameters": flow.parameters, "interfaces": {}}
    return msgspec.json.encode(record | _in_both_names("name", flow.blueprint)).decode()


def _in_both_names(suffix: str, value: Any) -> Message:
    return {f"class-{suffix}": value, f"blueprint-{suffix}": value}


async def _list_flows(context: Context, fields: Fields) -> Message:
    return {"flow-ids": list(await _flows(context))}


async def _get_flow(context: Context, fields: Fields) -> Message:
    flows, name = await _flows(context), field_of(fields, "flow_id", str)
    if not (flow := flows.get(name)):
        raise unknown_flow(name, flows)
    return {"flow": _record(flow), "description": flow.description, "parameters": flow.parameters}


async def _start_flow(context: Context, fields: Fields) -> Message:
    parameters = _parameters_in(fields)
    flow = Flow(
        field_of(fields, "flow_id", _FlowId),
        field_of({"description": ""} | fields, "description", str),
        _blueprint_in(fields),
        parameters,
        _settings(context.config, parameters, for_rag=False),
        _settings(context.config, parameters, for_rag=True),
    )

    def add(before: Snapshot) -> Changes:
        if flow.id in before.of(FLOW):
            raise HeadwaterError("invalid-request", f"the flow {flow.id!r} exists; stop it first")
        return {(FLOW, flow.id): msgspec.json.encode(flow).decode()}

    await context.store.change(context.config_owner, add)
    return {}


def _parameters_in(fields: Fields) -> dict[str, Any]:
    given = fields.get("parameters", {})
    try:
        # The async clients send them as JSON text.
        read = msgspec.json.decode if isinstance(given, str) else msgspec.convert
        parameters: dict[str, Any] = read(given, type=dict[str, str | int | float])
    except ValueError as error:
        raise HeadwaterError("invalid-request", f"parameters: {error}") from None
    if parameters.get(_GRAPH, "fast") not in _GRAPH_CHOICES:
        raise HeadwaterError("invalid-request", f"{_GRAPH}: must be {' or '.join(_GRAPH_CHOICES)}")
    return parameters


def _settings(config: Config, parameters: dict[str, Any], for_rag: bool) -> dict[str, Any]:
    settings = {}
    for name, value in parameters.items():
        if name == _GRAPH:
            continue
        field, is_for_rag = served(_PARAMETERS, name.replace("_", "-"), "parameter")
        if is_for_rag == for_rag:
            settings[field] = config.known_key(str(value)) if field == "model" else value
    return ModelRequest.checked(settings).model_dump(exclude_none=True)


async def _stop_flow(context: Context, fields: Fields) -> Message:
    name = field_of(fields, "flow_id", str)

    def remove(before: Snapshot) -> Changes:
        if name in before.of(FLOW):
            return {(FLOW, name): None}
        if name == DEFAULT:
            raise HeadwaterError(
                "invalid-request", "the flow default stays; start-flow replaces it"
            )
        raise unknown_flow(name, before.of(FLOW))

    await context.store.change(context.config_owner, remove)
    return {}


def _blueprint_in(fields: Fields) -> str:
    return str(fields.get("blueprint_name") or fields.get("class_name") or BUILT_IN.blueprint)


async def _blueprints(context: Context) -> dict[str, Message]:
    labels = (flow.blueprint for flow in (BUILT_IN, *(await _flows(context)).values()))
    return dict.fromkeys(labels, _DEFINITION)


async def _list_blueprints(context: Context, fields: Fields) -> Message:
    return _in_both_names("names", list(await _blueprints(context)))


async def _get_blueprint(context: Context, fields: Fields) -> Message:
    definition = served(await _blueprints(context), _blueprint_in(fields), "blueprint")
    return _in_both_names("definition", msgspec.json.encode(definition).decode())


OPERATIONS: dict[str, Callable[[Context, Fields], Awaitable[Message]]] = {
    "list-flows": _list_flows,
    "get-flow": _get_flow,
    "start-flow": _start_flow,
    "stop-flow": _stop_flow,
    "list-blueprints": _list_blueprints,
    "list-classes": _list_blueprints,
    "get-blueprint": _get_blueprint,
    "get-class": _get_blueprint,
}
