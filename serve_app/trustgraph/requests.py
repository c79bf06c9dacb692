"""Request bodies, in the spellings of either release line, as typed requests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.requests import (
    AgentRequest,
    Caller,
    DocumentRagRequest,
    GraphRagRequest,
    LlmRequest,
    PromptRequest,
    Request,
)
from serve_app.trustgraph.replies import AgentWriter, PromptWriter, RagWriter, Writer

Fields = dict[str, Any]
# For these, 0 means the default.
_LIMITS = ("_limit", "_size", "_length")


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
    given = {k: v for k, v in fields.items() if not (k.endswith(_LIMITS) and v == 0)}
    return {"query": given.get("question", "")} | given


@dataclass(frozen=True)
class Kind:
    service: str
    request: type[Request]
    respell: Callable[[Fields], Fields]
    writer: type[Writer]
    error_type: str


KINDS = {
    "text-completion": Kind("llm", LlmRequest, _completion, Writer, "llm-error"),
    "prompt": Kind("prompt", PromptRequest, _prompt, PromptWriter, "llm-error"),
    "document-rag": Kind("document-rag", DocumentRagRequest, _rag, RagWriter, "document-rag-error"),
    "graph-rag": Kind("graph-rag", GraphRagRequest, _rag, RagWriter, "graph-rag-error"),
    "agent": Kind("agent", AgentRequest, dict, AgentWriter, "agent-error"),
}


def writer_for(name: str) -> Writer:
    kind = KINDS.get(name)
    return kind.writer(kind.error_type) if kind else Writer()


def read_call(name: str, body: object, flow: object = None, workspace: object = None) -> Call:
    if flow not in (None, "default"):
        raise HeadwaterError("not-found", f"unknown flow {flow!r}; this server has default")
    if not (kind := KINDS.get(name)):
        known = ", ".join(KINDS)
        raise HeadwaterError("not-found", f"unknown service {name!r}; this server has {known}")
    fields = kind.respell(read_fields(body))
    if workspace:
        fields["workspace"] = workspace
    return call_of(kind.service, kind.request, fields)


def read_fields(body: object) -> Fields:
    """Hyphens are underscores, and null means the default."""
    if not isinstance(body, dict):
        raise HeadwaterError("invalid-request", "the request must be a JSON object")
    return {key.replace("-", "_"): value for key, value in body.items() if value is not None}


def call_of(service: str, request: type[Request], fields: Fields) -> Call:
    """Unknown keys are ignored."""
    streaming = fields.get("streaming", False)
    if not isinstance(streaming, bool):
        raise HeadwaterError("invalid-request", "streaming: must be true or false")
    known = {name: fields[name] for name in request.model_fields if name in fields}
    user = fields.get("user")
    workspace = fields.get("workspace") or (user != "trustgraph" and user) or "default"
    return Call(
        service, request.checked(known), Caller.checked({"workspace": workspace}), streaming
    )
