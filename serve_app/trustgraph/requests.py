"""Request bodies, in the spellings of either release line, as typed requests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.requests import Caller, DocumentRagRequest, LlmRequest, PromptRequest, Request

Fields = dict[str, Any]


@dataclass(frozen=True)
class Call:
    service: str
    request: Request
    caller: Caller
    streaming: bool


def _completion(fields: Fields) -> Fields:
    return {"json_schema": fields.get("schema")} | fields


def _prompt(fields: Fields) -> Fields:
    terms = fields.get("terms", {})
    if fields.get("variables") or not terms:
        return fields
    try:
        return fields | {"variables": {name: msgspec.json.decode(terms[name]) for name in terms}}
    except (ValueError, TypeError, RecursionError):
        raise HeadwaterError("invalid-request", "terms: each value must be JSON text") from None


def _rag(fields: Fields) -> Fields:
    given = {k: v for k, v in fields.items() if not (k.endswith("_limit") and v == 0)}
    return {"query": fields.get("question")} | given


@dataclass(frozen=True)
class Kind:
    service: str
    request: type[Request]
    respell: Callable[[Fields], Fields]


KINDS = {
    "text-completion": Kind("llm", LlmRequest, _completion),
    "prompt": Kind("prompt", PromptRequest, _prompt),
    "document-rag": Kind("document-rag", DocumentRagRequest, _rag),
}


def read_call(name: str, body: object, flow: object = None, workspace: object = None) -> Call:
    """Unknown keys are ignored, and null means the default."""
    if flow not in (None, "default"):
        raise HeadwaterError("not-found", f"unknown flow {flow!r}; this server has default")
    if not (kind := KINDS.get(name)):
        known = ", ".join(KINDS)
        raise HeadwaterError("not-found", f"unknown service {name!r}; this server has {known}")
    if not isinstance(body, dict):
        raise HeadwaterError("invalid-request", "the request must be a JSON object")
    fields = kind.respell({k.replace("-", "_"): v for k, v in body.items() if v is not None})
    streaming = fields.get("streaming", False)
    if not isinstance(streaming, bool):
        raise HeadwaterError("invalid-request", "streaming: must be true or false")
    request = {k: fields[k] for k in kind.request.model_fields if fields.get(k) is not None}
    caller = read_caller(workspace or fields.get("workspace"), fields.get("user"))
    return Call(kind.service, kind.request.checked(request), caller, streaming)


def read_caller(workspace: object, user: object) -> Caller:
    claimed = workspace or (user != "trustgraph" and user) or "default"
    return Caller.checked({"workspace": claimed})
