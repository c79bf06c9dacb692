"""The gateway's routes, behind its access checks."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Router
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket

from serve_app.access.guard import guarded
from serve_app.access.identity import admitted
from serve_app.access.keyring import REVOKED
from serve_app.access.routes import KeyRoutes
from serve_app.config import Config
from serve_app.errors import HeadwaterError, failure_of
from serve_app.events import Failed
from serve_app.gateway import imports, knowledge
from serve_app.gateway.access import Access, bearer
from serve_app.gateway.reading import read_body, read_json, read_query
from serve_app.gateway.responses import CallResponse, json_response
from serve_app.gateway.results import PlainWriter, result_response
from serve_app.gateway.room import Claim, Room
from serve_app.gateway.routing import Endpoint, Entry, SocketEndpoint, find
from serve_app.gateway.socket import Multiplexer, close_for, socket_token
from serve_app.limits import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES
from serve_app.mcp_server.door import McpDoor
from serve_app.observability.census import Census, this_process
from serve_app.observability.identified import HEADER, Identified
from serve_app.observability.routes import routes
from serve_app.observability.scope import current_request_id
from serve_app.openai_api import routes as openai_api
from serve_app.openai_api.errors import refusal as openai_refusal
from serve_app.openapi import routes as openapi
from serve_app.quota.meter import Meter
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.knowledge import TAKE_FILES
from serve_app.trustgraph.requests import KINDS, writer_for
from serve_app.web import routes as web
from serve_app.wiring import Services

HEALTH_PATH = "/healthz"
_MAX_BASE64_BODY_BYTES = MAX_UPLOAD_BYTES * 4 // 3 + 2**20
# For a revoked key's stream to send its ending.
_LAST_WORDS_SECONDS = 0.5


class Gateway:
    def __init__(
        self,
        config: Config,
        services: Services,
        down: Callable[[], Awaitable[list[str]]],
        census: Census = this_process,
        meter: Meter | None = None,
    ) -> None:
        """`down` names the services that cannot answer now."""
        self._config = config
        self._meter = meter or Meter(config)
        self._down = down
        self._room = Room()
        self._access = Access(config)
        self._services = services = guarded(self._meter.around(services), self._access.keyring)
        self._edge = edge = Edge(config, services)
        self._mcp = McpDoor(services, edge)
        self.routes: list[Entry] = [
            Endpoint("GET", HEALTH_PATH, self._health, None),
            Endpoint("GET", "/api/v1/models", self._models, "ask"),
            *routes(config, census),
            *KeyRoutes(config, self._access.keyring).routes(),
            *self._meter.routes(),
            *openai_api.routes(config, services),
            *self._mcp.routes(),
            *openapi.routes(),
            *web.routes(),
            *(
                Endpoint(method, path, partial(self._knowledge, read), needs)
                for method, path, read, needs in knowledge.ROUTES
            ),
            Endpoint("POST", "/api/v1/import-core", partial(imports.import_core, edge), "write"),
            Endpoint("POST", "/api/v1/{kind}", self._service, "ask"),
            Endpoint("POST", "/api/v1/flow/{flow}/service/{kind}", self._service, "ask"),
            SocketEndpoint("/api/v1/socket", self._socket, "ask", checks_each_call=True),
            SocketEndpoint(
                "/api/v1/flow/{flow}/import/{kind}", partial(imports.import_frames, edge), "write"
            ),
        ]
        self._app: ASGIApp = self._guarded
        if self._access.origins:
            self._app = CORSMiddleware(
                self._guarded,
                self._access.origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=[HEADER, "retry-after"],
            )
        self._app = Identified(self._app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = Router() if scope["type"] == "lifespan" else self._app
        await app(scope, receive, send)

    async def aclose(self) -> None:
        await self._mcp.aclose()
        await self._meter.aclose()
        await self._edge.aclose()
        await self._access.keyring.aclose()

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Every route passes here, so none can forget a check."""
        route, fits = find(self.routes, scope)
        try:
            key_id = await self._admit(HTTPConnection(scope), route if fits else None)
            if not (route and fits):
                return await self._wrong_method(route, scope)(scope, receive, send)
            if route.metered:
                self._meter.admit()
            scope["claim"] = claim = Claim(self._room, key_id)
            try:
                if key_id:
                    await self._until_revoked(key_id, route, scope, receive, send)
                else:
                    await route.handle(scope, receive, send)
            finally:
                claim.release()
        except HeadwaterError as error:
            if not scope.get("answered"):
                await self._refusal(route, scope, error.event)(scope, receive, send)
            elif scope["type"] == "websocket":
                await close_for(send, error.message)
        except ClientDisconnect:
            pass
        except Exception as error:
            if scope.get("answered"):
                raise
            failed = failure_of(error, current_request_id())
            await self._refusal(route, scope, failed)(scope, receive, send)

    async def _admit(self, connection: HTTPConnection, route: Entry | None) -> str | None:
        """Raises HeadwaterError. Returns the id of the key, if it was one that let it in."""
        if connection.scope["path"] != HEALTH_PATH:  # probes come from anywhere
            self._access.check_site(connection)
        needs = route.needs if route else "ask"
        if not needs or (isinstance(route, SocketEndpoint) and route.checks_each_call):
            return None
        token_of = bearer if connection.scope["type"] == "http" else socket_token
        identity = await self._access.identify(connection, token_of(connection))
        admitted.set(identity)
        identity.require(needs)
        if connection.scope["query_string"]:
            query = read_query(connection)
            identity.check_claims(query.get("workspace"), query.get("user"))
        return identity.key_id

    async def _until_revoked(
        self, key_id: str, route: Entry, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Its streams end by themselves. This is for an upload, or a reader that has stalled."""
        try:
            async with asyncio.timeout(None) as lease:

                def expire() -> None:
                    lease.reschedule(asyncio.get_running_loop().time() + _LAST_WORDS_SECONDS)

                with self._access.keyring.watching(key_id, expire):
                    await route.handle(scope, receive, send)
        except TimeoutError:
            if not lease.expired():
                raise
            raise HeadwaterError.of(REVOKED) from None

    def _refusal(self, route: Entry | None, scope: Scope, failed: Failed) -> ASGIApp:
        if route and route.refusal:
            return route.refusal(failed)
        if scope["path"].startswith("/v1/"):
            return openai_refusal(failed)
        path = scope.get("path_params", {})
        message = writer_for(path.get("kind", "")).failure(failed)
        return json_response(message, scope["type"] == "http" and self._says_200(path))

    def _wrong_method(self, route: Entry | None, scope: Scope) -> ASGIApp:
        """Raises HeadwaterError if no method would do."""
        kind = scope.get("path_params", {}).get("kind")
        if not route or (kind and kind not in KINDS and not self._edge.is_further(kind)):
            cause = f"there is nothing at {scope['path']}: it is not served"
            raise HeadwaterError("not-found", cause)
        methods = {
            method
            for other in self.routes
            if isinstance(other, Endpoint) and other.path == route.path
            for method in other.methods or ()
        }
        allowed = ", ".join(sorted(methods))
        failed = Failed(
            "invalid-request", f"{scope['path']} takes {allowed}, not {scope['method']}"
        )
        response = self._refusal(route, scope, failed)
        if isinstance(response, Response):
            response.status_code, response.headers["allow"] = 405, allowed
        return response

    def _says_200(self, path: dict[str, str]) -> bool:
        """Whether a failure has the status 200 here, as TrustGraph's clients need."""
        return "flow" in path or self._edge.is_further(path.get("kind", ""))

    async def _health(self, request: Request) -> ASGIApp:
        if down := await self._down():
            raise HeadwaterError("unavailable", f"not ready: {', '.join(down)}", retryable=True)
        await self._edge.warm()
        return json_response({"status": "ok"})

    async def _service(self, request: Request) -> ASGIApp:
        kind, flow = request.path_params["kind"], request.path_params.get("flow")
        if kind in TAKE_FILES and admitted.get().has("write"):
            body = await asyncio.to_thread(
                read_json, await read_body(request, _MAX_BASE64_BODY_BYTES)
            )
        else:
            body = read_json(await read_body(request, MAX_REQUEST_BYTES))
        messages, streaming = await self._edge.answer(kind, body, flow, over_rest=True)
        says_200 = self._says_200(request.path_params)
        return CallResponse(messages, streaming, self._config.keep_alive, says_200)

    async def _models(self, request: Request) -> ASGIApp:
        models = [
            {"name": name, "id": model.id, "default": name == self._config.model}
            for name, model in self._config.models.items()
        ]
        return result_response(request, {"models": models}, self._config.keep_alive)

    async def _knowledge(self, read: knowledge.Reader, request: Request) -> ASGIApp:
        call = await read(request)
        events = self._services[call.service](call.request, call.caller)
        messages = PlainWriter().messages(events, call.streaming)
        return CallResponse(messages, call.streaming, self._config.keep_alive)

    async def _socket(self, socket: WebSocket) -> None:
        await Multiplexer(socket, self._edge, self._access, self._meter, self._room).run()
