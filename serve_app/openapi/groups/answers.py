"""The five streaming services."""

from dataclasses import replace

from serve_app.gateway.responses import REFUSALS
from serve_app.openapi import replies
from serve_app.openapi.groups.common import COMMON_KEYS, IN_FLOW
from serve_app.openapi.operation import ALL_FAILURES, Operation, events_of
from serve_app.openapi.schemas import OBJECT, TEXT, Body, Schema
from serve_app.trustgraph.requests import KINDS

_NOTES = {
    "model": "A name that `/api/v1/models` lists. By default the flow's, or the server's",
    "stop": "Texts that end the answer. One may be given without its list",
    "messages": "The conversation so far",
    "prompt": "Give either this or `messages`",
    "json_schema": "The answer is JSON of this schema. Also `schema`",
    "fallback": "Whether another model may answer if this one fails",
    "id": "The template",
    "terms": "`variables`, with each value as JSON text",
    "query": "Also `question`",
    "doc_limit": "The most passages to answer from",
    "entity_limit": "The entities followed from the question and from each passage",
    "triple_limit": "The triples returned for one subject",
    "max_subgraph_size": "The triples returned in all",
    "max_path_length": "The links followed from a first passage",
    "group": "The groups of tools to offer",
    "flow": "A named choice of model and parameters",
}
_QUESTION = {"query": "What do otters eat?", "streaming": True}


def _service(kind: str, summary: str, reply: type, example: Schema, **more: Schema) -> Operation:
    return Operation(
        kind.replace("-", "_"),
        "POST",
        f"/api/v1/{kind}",
        "ask",
        summary,
        body=Body(KINDS[kind].request, more | COMMON_KEYS | {"flow": TEXT}, _NOTES),
        example=example,
        reply=reply,
        event=events_of(reply),
        failures=ALL_FAILURES,
    )


OPERATIONS = [
    _service(
        "text-completion",
        "Ask a model",
        replies.Reply,
        {"prompt": "Name three rivers.", "streaming": True},
    ),
    _service(
        "prompt",
        "Fill in a template, and ask a model",
        replies.PromptReply,
        {"id": "question", "variables": {"question": "Name three rivers."}, "streaming": True},
        terms=OBJECT | {"additionalProperties": TEXT},
    ),
    _service("document-rag", "Answer from documents", replies.RagReply, _QUESTION),
    _service("graph-rag", "Answer from the knowledge graph", replies.RagReply, _QUESTION),
    _service(
        "agent",
        "Answer in steps, with tools",
        replies.AgentReply,
        {"question": "What do otters eat?", "streaming": True},
    ),
]

IN_FLOWS = [
    replace(
        each,
        id=f"{each.id}_in_flow",
        path=each.path.replace("/v1/", "/v1/flow/{flow}/service/"),
        parameters=IN_FLOW,
        failures=REFUSALS,
    )
    for each in OPERATIONS
]
