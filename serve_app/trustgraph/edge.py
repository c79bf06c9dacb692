"""Where a TrustGraph request, from any transport, finds its service and its flow."""

from contextlib import aclosing

from serve_app.access.identity import OPERATOR, admitted
from serve_app.config import Config
from serve_app.errors import HeadwaterError, failure_of
from serve_app.requests import config_owner
from serve_app.stored.flows import DEFAULT, find_flow
from serve_app.stored.store import Store
from serve_app.trustgraph import config_service, flow_service, knowledge
from serve_app.trustgraph.operations import Context, Operation, Replies, served
from serve_app.trustgraph.replies import Message, Writer
from serve_app.trustgraph.requests import (
    KINDS,
    Call,
    Fields,
    call_of,
    caller_of,
    is_streaming,
    read_fields,
    writer_for,
)
from serve_app.trustgraph.roles import check_role
from serve_app.wiring import Services

_LIST = "list-models"


class Edge:
    def __init__(self, config: Config, services: Services) -> None:
        self._config, self._services = config, services
        self._store = Store(config.data)
        self._global = {
            "config": config_service.serve,
            "flow": flow_service.serve,
            **knowledge.GLOBAL_SERVICES,
        }
        self._further = {**knowledge.FLOW_SERVICES, **self._global}

    async def warm(self) -> None:
        """Flows are held in memory, so only a workspace's first request waits for them."""
        await self._store.warm()

    async def aclose(self) -> None:
        await self._store.aclose()

    def is_further(self, kind: str) -> bool:
        return kind in self._further

    async def context(self, fields: Fields, flow: object = None) -> Context:
        """`fields` name the workspace."""
        if not isinstance(flow, str | None):
            raise HeadwaterError("invalid-request", "flow: must be text")
        caller = caller_of(fields)
        found = await find_flow(self._store, config_owner(caller), flow or DEFAULT)
        return Context(self._config, self._services, caller, found, self._store)

    async def call(
        self, kind: str, body: object, flow: object = None, workspace: object = None
    ) -> Call:
        """Of a streaming service. What the request sets wins over what its flow does."""
        known = served(KINDS, kind, "service")
        fields = known.respell(_fields(body, workspace))
        context = await self.context(fields, flow or fields.get("flow"))
        fields = context.flow.settings_for(known.service) | fields
        return call_of(known.service, known.request, fields, context.caller)

    async def answer(
        self,
        kind: str,
        body: object,
        flow: object = None,
        workspace: object = None,
        writer: Writer | None = None,
        over_rest: bool = False,
    ) -> tuple[Replies, bool]:
        """The messages, of which the last has `end_of_stream`, and whether they were to stream."""
        writer = writer or writer_for(kind)
        if kind == "text-completion" and isinstance(body, dict) and body.get("operation") == _LIST:
            operation: Operation = _list_models
        elif kind in KINDS:
            call = await self.call(kind, body, flow, workspace)
            events = self._services[call.service](call.request, call.caller)
            return writer.messages(events, call.streaming), call.streaming
        else:
            served({**KINDS, **self._further}, kind, "service")
            operation = self._further[kind]
        fields = _fields(body, workspace)
        if kind not in KINDS:
            check_role(kind, fields.get("operation"))
        streaming = is_streaming(fields)
        context = await self.context(fields, None if kind in self._global else flow)
        only_one = over_rest and not streaming
        return _marked(operation, context, fields, writer, only_one), streaming


async def _list_models(context: Context, _: Fields) -> Replies:
    models = context.config.models.items()
    yield {"response": "", "models": [{"id": key, "owned_by": m.provider} for key, m in models]}


def _fields(body: object, workspace: object) -> Fields:
    fields = read_fields(body)
    if workspace:
        admitted.get(OPERATOR).check_claims(fields.get("workspace"))
        fields["workspace"] = workspace
    return fields


async def _marked(
    operation: Operation, context: Context, fields: Fields, writer: Writer, only_one: bool
) -> Replies:
    """Holds each message back until it is known whether another follows."""
    held: Message | None = None
    try:
        async with aclosing(operation(context, fields)) as messages:
            async for message in messages:
                if held is not None:
                    if only_one:
                        advice = "this operation has many replies: stream it, or use the socket"
                        raise HeadwaterError("invalid-request", advice)
                    yield held | {"end_of_stream": False}
                held = message
        last = (held or {}) | writer.closing()
    except Exception as error:
        last = writer.failure(failure_of(error, context.caller.request_id))
    yield last
