"""Reads what callers send, within the limits."""

from typing import Any

import msgspec
from starlette.requests import Request

from serve_app.errors import HeadwaterError
from serve_app.limits import MAX_JSON_DEPTH


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HeadwaterError("too-large", f"the body is over the limit of {limit >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    parts, size = [], 0
    async for part in request.stream():
        parts.append(part)
        if (size := size + len(part)) > limit:
            raise too_large
    return b"".join(parts)


def read_json(data: bytes) -> Any:
    too_deep = HeadwaterError("invalid-request", f"JSON may nest {MAX_JSON_DEPTH} levels deep")
    try:
        value = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise HeadwaterError("invalid-request", f"the request is not JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        containers = [
            v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)
        ]
        if not containers:
            return value
        level = [inner for container in containers for inner in container]
    raise too_deep
