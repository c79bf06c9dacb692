"""Where a TrustGraph request, from any transport, finds its service.

A transport makes one `Edge(config, services)` and keeps it. Then:

- `await edge.call(kind, body, flow, workspace)` gives the typed `Call` of one of the five
  streaming services, with the flow's model and parameters applied. Flows are held in memory, so it
  waits only in a workspace's first request; `await edge.warm()` spares the default one that too.
  Run it with `services[call.service](call.request, call.caller)`.
- `await edge.answer(kind, body, flow, workspace)` gives the reply messages of any service,
  and whether the request asked for a stream.

Further services come from `knowledge.operations(config)`, which is called once and returns
`Operations`, so its functions may share state. Each is for admins until `roles` lists it.

- `global_services` and `flow_services` map a kind to an async generator of reply messages, called
  with `(context, fields)`. In `fields`, top-level hyphens are underscores and nulls are gone. The
  edge marks the last message, and turns a raised `HeadwaterError` into an error reply. REST
  without `streaming` carries one message, and refuses an operation that gives more.
- `imports` maps the kind of `/api/v1/flow/{flow}/import/{kind}` to a coroutine, called with
  `(context, frames)`. The frames are JSON objects, and end when the importer has closed and all
  that it sent was read. One that cannot be read is `{"unreadable": why}`.
  A raised `HeadwaterError` closes the socket with its message. A 1.7 frame
  names its own user, whom `requests.caller_of(frame["metadata"])` makes a `Caller`.
- `import_core` takes `POST /api/v1/import-core` as `(context, query, chunks of the body)`, and
  returns the reply.
"""

from contextlib import aclosing

from serve_app.access.identity import OPERATOR, admitted
from serve_app.config import Config
from serve_app.errors import HeadwaterError, failure_of
from serve_app.stored.flows import DEFAULT, find_flow
from serve_app.stored.store import Store
from serve_app.stored.watching import config_owner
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
        self.operations = knowledge.operations(config)
        self._global = {
            "config": config_service.serve,
            "flow": flow_service.serve,
            **self.operations.global_services,
        }
        self._further = {**self.operations.flow_services, **self._global}

    async def warm(self) -> None:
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
        """Raises HeadwaterError. What the request sets wins over what its flow does."""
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
