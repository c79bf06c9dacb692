"""`/openapi.json` and `/docs`. Both are made on first use, so that the gateway starts quickly."""

import asyncio
from functools import cache, lru_cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

from serve_app.gateway.responses import encode
from serve_app.gateway.routing import Endpoint
from serve_app.openapi.schemas import Schema
from serve_app.web.routes import static_response


def routes() -> list[Endpoint]:
    return [
        Endpoint("GET", "/openapi.json", _get_description, None),
        Endpoint("GET", "/docs", _get_page, None),
        Endpoint("GET", "/docs.css", _get_style, None),
    ]


async def _get_description(request: Request) -> Response:
    return Response(encode(await asyncio.to_thread(_description)), media_type="application/json")


async def _get_page(request: Request) -> Response:
    page, headers = await asyncio.to_thread(_page, str(request.base_url).rstrip("/"))
    return Response(page, headers=headers, media_type="text/html")


async def _get_style(request: Request) -> Response:
    return static_response(Path(__file__).with_name("page.css"))


@cache
def _description() -> Schema:
    from serve_app.openapi.description import describe

    return describe()


@lru_cache(4)
def _page(address: str) -> tuple[str, dict[str, str]]:
    from serve_app.openapi.page import HEADERS, render

    return render(_description(), address), HEADERS
