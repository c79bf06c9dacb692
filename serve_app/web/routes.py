"""Serves the page's files. They hold no data, so they need no key."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from serve_app.errors import HeadwaterError
from serve_app.gateway.routing import Endpoint

_STATIC = Path(__file__).parent / "static"
# A system's own table may call JavaScript plain text, which `nosniff` would then block.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


def static_response(file: Path) -> Response:
    return FileResponse(file, headers=_HEADERS, media_type=_MEDIA_TYPES[file.suffix])


def routes() -> list[Endpoint]:
    files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _MEDIA_TYPES}
    index = files.pop("index.html")

    async def page(request: Request) -> Response:
        return static_response(index)

    async def asset(request: Request) -> Response:
        if file := files.get(request.path_params["name"]):
            return static_response(file)
        raise HeadwaterError("not-found", f"there is nothing at {request.scope['path']}")

    return [Endpoint("GET", "/", page, None), Endpoint("GET", "/web/{name}", asset, None)]
