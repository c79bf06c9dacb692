"""Request bodies, in the spellings of either release line, as typed requests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from serve_app.access.identity import OPERATOR, admitted
from serve_app.errors import HeadwaterError
from serve_app.gateway.reading import read_json
from serve_app.limits import MAX_JSON_DEPTH
from serve_app.requests import (
    AgentRequest,
    Caller,
    DocumentRagRequest,
    GraphRagRequest,
    Guest,
    LlmRequest,
    PromptRequest,
    Request,
)
from serve_app.trustgraph.replies import AgentWriter, PromptWriter, RagWriter, Writer

Fields = dict[str, Any]
# For these, 0 means the default.
_LIMITS = ("_limit", "_size", "_length")
# Each of these narrows what may be read, so an answer that ignored it would be wrong.
_NOT_SERVED = (
    "graph",
    "graph_seeds",
    "grounding_seeds",
    "languages",
    "traversal_instructions",
    "user_context",
)


@dataclass(frozen=True)
class Call:
    service: str
    request: Request
    caller: Caller
    streaming: bool


def _refuse_others(fields: Fields, name: str, served: str) -> None:
    if (given := fields.get(name)) and given != served:
        message = f"the {name} {given!r:.80} is not served here; {served} is"
        raise HeadwaterError("invalid-request", message)


def _completion(fields: Fields) -> Fields:
    _refuse_others(fields, "operation", "completion")
    return {"json_schema": fields.get("schema")} | fields


def _prompt(fields: Fields) -> Fields:
    terms = fields.get("terms", {})
    if fields.get("variables") or not terms:
        return fields
    try:
        return fields | {"variables": {k: read_json(v.encode()) for k, v in terms.items()}}
    except (AttributeError, HeadwaterError):
        message = f"terms: must map names to JSON text, at most {MAX_JSON_DEPTH} levels deep"
        raise HeadwaterError("invalid-request", message) from None


def _agent(fields: Fields) -> Fields:
    _refuse_others(fields, "pattern", "react")
    return fields


def _rag(fields: Fields) -> Fields:
    if name := next(filter(fields.get, _NOT_SERVED), None):
        raise HeadwaterError("invalid-request", f"{name.replace('_', '-')} is not served")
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
    "agent": Kind("agent", AgentRequest, _agent, AgentWriter, "agent-error"),
}
_ERROR_TYPES = {
    "config": "config-error",
    "flow": "flow-error",
    "librarian": "request-error",
}


def writer_for(name: str) -> Writer:
    kind = KINDS.get(name)
    return kind.writer(kind.error_type) if kind else Writer(_ERROR_TYPES.get(name, "gateway-error"))


def read_fields(body: object) -> Fields:
    """Hyphens are underscores, and null means the default."""
    if not isinstance(body, dict):
        raise HeadwaterError("invalid-request", "the request must be a JSON object")
    return {key.replace("-", "_"): value for key, value in body.items() if value is not None}


def call_of(
    service: str, request: type[Request], fields: Fields, caller: Caller | None = None
) -> Call:
    """Unknown keys are ignored."""
    known = {name: fields[name] for name in request.model_fields if name in fields}
    return Call(service, request.checked(known), caller or caller_of(fields), is_streaming(fields))


def caller_of(fields: Fields) -> Caller:
    """2.11 has workspaces. 1.7 has users, who share one config. A key has its own alone."""
    workspace, user = fields.get("workspace"), fields.get("user")
    identity = admitted.get(OPERATOR)  # the Pulsar bridge admits nobody: it trusts its broker
    if identity.workspace:
        identity.check_claims(workspace, user)
        return Caller(workspace=identity.workspace)
    if not workspace and user and user != "trustgraph":
        return Guest.checked({"workspace": user})
    return Caller.checked({"workspace": workspace or "default"})


def is_streaming(fields: Fields) -> bool:
    streaming = fields.get("streaming", False)
    if not isinstance(streaming, bool):
        raise HeadwaterError("invalid-request", "streaming: must be true or false")
    return streaming
