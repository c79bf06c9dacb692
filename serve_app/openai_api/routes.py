"""The routes under /v1."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from serve_app.config import Config
from serve_app.gateway.reading import read_body, read_json
from serve_app.gateway.responses import WireResponse, reply_with
from serve_app.gateway.routing import Endpoint
from serve_app.knowledge.requests import EmbedRequest
from serve_app.limits import MAX_REQUEST_BYTES
from serve_app.openai_api import embeddings
from serve_app.openai_api.asking import request_for
from serve_app.openai_api.completions import Completion, collected
from serve_app.openai_api.errors import FieldError, refusal
from serve_app.openai_api.fields import ChatBody, EmbeddingsBody
from serve_app.openai_api.models import Target, listed, model_object, names_of, target_of
from serve_app.openai_api.retelling import retold
from serve_app.requests import ListRequest
from serve_app.service import collect
from serve_app.trustgraph.requests import caller_of
from serve_app.wiring import Services

Handler = Callable[[Request], Awaitable[ASGIApp]]


class _AnyText(PathConvertor):
    """A collection's name may have a line break, at which `path` stops."""

    regex = "(?s:.*)"


register_url_convertor("any_text", _AnyText())


def routes(config: Config, services: Services) -> list[Endpoint]:
    door = _Door(config, services)
    table: list[tuple[str, str, Handler]] = [
        ("POST", "/v1/chat/completions", door.chat),
        ("POST", "/v1/embeddings", door.embed),
        ("GET", "/v1/models", door.models),
        ("GET", "/v1/models/{model:any_text}", door.model),
    ]
    return [
        Endpoint(method, path, partial(_naming_fields, handler), "ask", refusal)
        for method, path, handler in table
    ]


async def _naming_fields(handler: Handler, request: Request) -> ASGIApp:
    """The gateway words every other refusal, but does not know of `param`."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await handler(request)
            await response(scope, receive, send)
        except FieldError as error:
            await refusal(error.event, error.param)(scope, receive, send)

    return answer


class _Door:
    def __init__(self, config: Config, services: Services) -> None:
        self._config, self._services = config, services

    async def chat(self, request: Request) -> ASGIApp:
        body = ChatBody.checked(read_json(await read_body(request, MAX_REQUEST_BYTES)))
        config, caller = self._config, caller_of({})
        target = target_of(config, body.model)
        asked = request_for(config, target, body)
        if target.service == "agent":  # which, unlike the RAG services, would answer without it
            await self._check_collection(target)
        events = self._services[target.service](asked, caller)
        own = None
        if target.service == "llm":
            own = config.models[target.subject].name
        else:
            events = retold(events)
        wire = Completion(body, caller.request_id, body.model or config.model, own)
        messages = events if body.stream else collected(events)
        return WireResponse(wire, messages, body.stream, config.keep_alive)

    async def embed(self, request: Request) -> ASGIApp:
        body = EmbeddingsBody.checked(read_json(await read_body(request, MAX_REQUEST_BYTES)))
        model = embeddings.model_for(self._config.embedding, body.model)
        events = self._services["library"](EmbedRequest(texts=body.input), caller_of({}))
        reply = embeddings.embedded(events, body, model)
        return WireResponse(embeddings.Whole(), reply, False, self._config.keep_alive)

    async def models(self, request: Request) -> ASGIApp:
        names = listed(self._config, await self._collections())
        return reply_with({"object": "list", "data": list(map(model_object, names))})

    async def model(self, request: Request) -> ASGIApp:
        if not (name := request.path_params["model"]):
            return await self.models(request)
        if name not in names_of(self._config.embedding):
            await self._check_collection(target_of(self._config, name))
        return reply_with(model_object(name))

    async def _check_collection(self, target: Target) -> None:
        needs_none = target.service == "llm" or target == Target("agent", "default")
        if not needs_none and target.subject not in await self._collections():
            raise FieldError("model", f"there is no collection {target.subject!r}", "not-found")

    async def _collections(self) -> list[str]:
        reply = await collect(self._services["library"](ListRequest(), caller_of({})))
        return [collection["name"] for collection in reply.value["collections"]]
