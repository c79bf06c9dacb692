"""The records on the topics. A broker compares 1.7's with its own, so names and order are exact."""

from typing import Any

Schema = dict[str, Any]


def _record(name: str, **fields: str | Schema) -> Schema:
    nullable = [{"name": key, "type": ["null", kind]} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": nullable}


_STRING_MAP = {"type": "map", "values": "string"}
_ERROR = _record("Error", type="string", message="string")
_STEP = _record(
    "AgentStep",
    thought="string",
    action="string",
    arguments=_STRING_MAP,
    observation="string",
    user="string",
)


def _rag_query(name: str, *limits: str) -> Schema:
    scope = dict.fromkeys(("query", "user", "collection"), "string")
    return _record(name, **scope, **dict.fromkeys(limits, "int"), streaming="boolean")


def _rag_response(name: str) -> Schema:
    return _record(name, error=_ERROR, response="string", chunk="string", end_of_stream="boolean")


REQUESTS_1_7 = {
    "text-completion": _record(
        "TextCompletionRequest", system="string", prompt="string", streaming="boolean"
    ),
    "prompt": _record("PromptRequest", id="string", terms=_STRING_MAP, streaming="boolean"),
    "graph-rag": _rag_query(
        "GraphRagQuery", "entity_limit", "triple_limit", "max_subgraph_size", "max_path_length"
    ),
    "document-rag": _rag_query("DocumentRagQuery", "doc_limit"),
    "agent": _record(
        "AgentRequest",
        question="string",
        state="string",
        group={"type": "array", "items": "string"},
        history={"type": "array", "items": _STEP},
        user="string",
        streaming="boolean",
    ),
}

RESPONSES_1_7 = {
    "text-completion": _record(
        "TextCompletionResponse",
        error=_ERROR,
        response="string",
        in_token="int",
        out_token="int",
        model="string",
        end_of_stream="boolean",
    ),
    "prompt": _record(
        "PromptResponse", error=_ERROR, text="string", object="string", end_of_stream="boolean"
    ),
    "graph-rag": _rag_response("GraphRagResponse"),
    "document-rag": _rag_response("DocumentRagResponse"),
    "agent": _record(
        "AgentResponse",
        chunk_type="string",
        content="string",
        end_of_message="boolean",
        end_of_dialog="boolean",
        answer="string",
        error=_ERROR,
        thought="string",
        observation="string",
    ),
}

# Every reply has all its record's fields: a decoder gives a missing `error` or `text` a value.
_EVERY_2_11 = dict.fromkeys(("error", "in_token", "out_token", "model"))
_RAG_2_11 = {"message_type": "", "response": "", "end_of_stream": False, "end_of_session": False}
_AGENT_2_11 = {"message_type": "", "content": "", "end_of_message": False, "end_of_dialog": False}

BLANK_REPLIES: dict[str, dict[str, dict[str, Any]]] = {
    "1.7": {
        kind: dict.fromkeys(field["name"] for field in record["fields"])
        for kind, record in RESPONSES_1_7.items()
    },
    "2.11": {
        "text-completion": {**_EVERY_2_11, "response": "", "end_of_stream": False},
        "prompt": {**_EVERY_2_11, "text": None, "object": None, "end_of_stream": False},
        "graph-rag": {**_EVERY_2_11, **_RAG_2_11, "sources": ()},
        "document-rag": {**_EVERY_2_11, **_RAG_2_11},
        "agent": {**_EVERY_2_11, **_AGENT_2_11},
    },
}
