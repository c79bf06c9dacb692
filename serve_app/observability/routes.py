"""`GET /metrics` and `GET /api/v1/status`. Any gateway answers for the whole application."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from serve_app.config import Config
from serve_app.gateway.results import result_response
from serve_app.gateway.routing import Endpoint
from serve_app.observability.census import Census, status
from serve_app.observability.exposition import CONTENT_TYPE, exposition


def routes(config: Config, census: Census) -> list[Endpoint]:
    async def get_metrics(request: Request) -> ASGIApp:
        page = await asyncio.to_thread(exposition, await census())
        return Response(page, media_type=CONTENT_TYPE)

    async def get_status(request: Request) -> ASGIApp:
        return result_response(request, status(await census()), config.keep_alive)

    return [
        Endpoint("GET", "/metrics", get_metrics, "admin", metered=False),
        Endpoint("GET", "/api/v1/status", get_status, "admin", metered=False),
    ]
