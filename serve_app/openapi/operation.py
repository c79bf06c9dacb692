"""One operation of the API, and how OpenAPI writes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from serve_app.access.identity import Role
from serve_app.gateway.responses import REFUSALS
from serve_app.openapi.replies import Failure
from serve_app.openapi.schemas import Schema, Schemas

JSON = "application/json"
EVENTS = "text/event-stream"
FILE = "application/octet-stream"

_FAILURES = {
    400: "The request is wrong; the message names the field",
    401: "The key is missing, wrong or revoked",
    403: "The key's role or workspace, or the calling site, does not allow this",
    404: "What the request names does not exist",
    413: "The body is over its limit",
    429: "A key's or the provider's limit is reached",
    500: "A fault of the server; its log has the details",
    502: "The model's provider failed",
    503: "The server is starting, stopping or overloaded",
    504: "The model's provider was too slow",
}
LOCAL_FAILURES = (400, 404, 500, *REFUSALS)
ALL_FAILURES = tuple(_FAILURES)
_RETRY_AFTER = {
    "description": "Seconds to wait before trying again",
    "required": True,
    "schema": {"type": "integer"},
}


@dataclass(frozen=True)
class Parameter:
    description: str
    schema: Schema = field(default_factory=lambda: {"type": "string"})
    required: bool = False
    example: object = None


@dataclass(frozen=True)
class Operation:
    """`body`, `reply`, `event` and `failure` are what `Schemas.of` takes.

    `parameters` are in the query, unless the path names them.
    """

    id: str
    method: str
    path: str
    needs: Role | None
    summary: str
    description: str = ""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    body: object = None
    body_type: str = JSON
    example: object = None
    status: int = 200
    reply: object = None
    reply_type: str = JSON
    event: object = None
    other_replies: Mapping[int, str] = field(default_factory=dict)
    failure: object = Failure
    failures: tuple[int, ...] = LOCAL_FAILURES

    def written(self, schemas: Schemas) -> Schema:
        written: Schema = {"operationId": self.id, "summary": self.summary}
        if self.description:
            written["description"] = self.description
        if self.needs:
            written["x-role"] = self.needs
        else:
            written["security"] = []
        if self.parameters:
            written["parameters"] = [self._parameter(*each) for each in self.parameters.items()]
        if self.body:
            content = {"schema": schemas.of(self.body)} | _example(self.example)
            written["requestBody"] = {"required": True, "content": {self.body_type: content}}
        responses = {status: {"description": words} for status, words in self.other_replies.items()}
        responses |= {status: self._failure(status, schemas) for status in self.failures}
        responses[self.status] = self._success(schemas)
        return written | {"responses": {str(n): responses[n] for n in sorted(responses)}}

    def _parameter(self, name: str, parameter: Parameter) -> Schema:
        in_path = name in re.findall(r"\{(\w+)\}", self.path)
        return {
            "name": name,
            "in": "path" if in_path else "query",
            "required": in_path or parameter.required,
            "description": parameter.description,
            "schema": parameter.schema,
        } | _example(parameter.example)

    def _success(self, schemas: Schemas) -> Schema:
        if self.status == 101:
            return {"description": "The WebSocket is open"}
        content = {self.reply_type: {"schema": schemas.of(self.reply)}}
        if self.event:
            content[EVENTS] = {"schema": schemas.of(self.event)}
        return {"description": "The reply", "content": content}

    def _failure(self, status: int, schemas: Schemas) -> Schema:
        content = {JSON: {"schema": schemas.of(self.failure)}}
        headers = {"headers": {"Retry-After": _RETRY_AFTER}} if status in (429, 503) else {}
        return {"description": _FAILURES[status], "content": content} | headers


def events_of(message: object) -> Schema:
    """Describes each Server-Sent Event, since OpenAPI 3.1 has no word for a stream."""
    data = {"type": "string", "contentMediaType": JSON, "contentSchema": message}
    return {"type": "object", "properties": {"data": data}, "required": ["data"]}


def _example(value: object) -> dict[str, Any]:
    return {} if value is None else {"example": value}
