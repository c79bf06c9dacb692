"""Reads what callers send, within the limits."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.requests import HTTPConnection, Request

from serve_app.errors import HeadwaterError
from serve_app.gateway.room import Claim
from serve_app.limits import MAX_JSON_DEPTH

MAX_PAUSE_SECONDS = 60


def read_query(connection: HTTPConnection) -> dict[str, str]:
    """Starlette would replace bad bytes, and so make one name of several."""
    try:
        return dict(parse_qsl(connection.scope["query_string"].decode(), True, errors="strict"))
    except UnicodeDecodeError:
        raise HeadwaterError("invalid-request", "the URL's query is not UTF-8") from None


async def read_body(request: Request, limit: int) -> bytes:
    claim: Claim = request.scope["claim"]
    claim.grow_to(_declared_length(request, limit))
    parts, size = [], 0
    async for part in stream_body(request, limit):
        claim.grow_to(size := size + len(part))
        parts.append(part)
    return b"".join(parts)


async def stream_body(request: Request, limit: int) -> AsyncIterator[bytes]:
    declared = _declared_length(request, limit)
    parts, size = request.stream(), 0
    while not 0 < declared == size:
        try:
            async with asyncio.timeout(MAX_PAUSE_SECONDS):
                part = await anext(parts, None)
        except TimeoutError:
            message = f"no more of the body came for {MAX_PAUSE_SECONDS} s"
            raise HeadwaterError("invalid-request", message) from None
        if part is None:
            return
        _check_size(size := size + len(part), limit)
        yield part


def _declared_length(request: Request, limit: int) -> int:
    """A body that declares too great a length is refused unread."""
    length = int(request.headers.get("content-length", 0))
    _check_size(length, limit)
    return length


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HeadwaterError("too-large", f"the body is over the limit of {limit >> 20} MiB")


def read_json(data: bytes) -> Any:
    too_deep = HeadwaterError("invalid-request", f"JSON may nest {MAX_JSON_DEPTH} levels deep")
    try:
        value = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise HeadwaterError("invalid-request", f"the request is not JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    if data.count(b"[") + data.count(b"{") <= MAX_JSON_DEPTH:
        return value
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [
            v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)
        ]
        if not containers:
            return value
        level = [inner for container in containers for inner in container]
    raise too_deep
