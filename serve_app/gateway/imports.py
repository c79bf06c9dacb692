"""The routes that take data in bulk."""

import logging
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from serve_app.errors import HeadwaterError, failure_of
from serve_app.gateway.reading import read_query, stream_body
from serve_app.gateway.responses import json_response
from serve_app.gateway.socket import close_for, read_frame
from serve_app.limits import MAX_CORE_FILE_BYTES
from serve_app.trustgraph import knowledge
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.knowledge import cores
from serve_app.trustgraph.operations import served
from serve_app.trustgraph.requests import Fields, read_fields

logger = logging.getLogger(__name__)


async def import_frames(edge: Edge, socket: WebSocket) -> None:
    """An importer reads no replies, so whatever can be refused is refused at the handshake."""
    handler = served(knowledge.IMPORTS, socket.path_params["kind"], "import")
    context = await edge.context(read_query(socket), socket.path_params["flow"])
    await socket.accept()
    try:
        await handler(context, _frames(socket))
    except Exception as error:
        message = failure_of(error, context.caller.request_id).message
        logger.warning("an import stopped: %s", error)
        await close_for(socket.send, message)


async def _frames(socket: WebSocket) -> AsyncIterator[Fields]:
    while (frame := await socket.receive())["type"] == "websocket.receive":
        try:
            fields = read_frame(frame)
        except HeadwaterError as error:
            fields = {"unreadable": error.message}  # the frames after it are still good
        yield fields


async def import_core(edge: Edge, request: Request) -> ASGIApp:
    query = read_fields(read_query(request))
    context = await edge.context(query, query.get("flow"))
    body = stream_body(request, MAX_CORE_FILE_BYTES)
    return json_response(await cores.import_core(context, query, body))
