"""The routes under /v1."""

from dataclasses import replace
from typing import Any

from serve_app.events import Source
from serve_app.openai_api.fields import ChatBody, EmbeddingsBody
from serve_app.openapi.operation import ALL_FAILURES, Operation, Parameter, events_of
from serve_app.openapi.schemas import TEXT, Body, Named, Schema, list_of, object_with

_COUNT = {"type": "integer"}
_TEXT_OR_NULL = {"type": ["string", "null"]}


def _all_of(**properties: Any) -> Schema:
    return object_with(*properties, **properties)


_ERROR = Named(
    "OpenAiFailure", _all_of(error=_all_of(message=TEXT, type=TEXT, param=_TEXT_OR_NULL, code=TEXT))
)
_USAGE = _all_of(prompt_tokens=_COUNT, completion_tokens=_COUNT, total_tokens=_COUNT)
_CALL = object_with(
    "id", "function", id=TEXT, index=_COUNT, type=TEXT, function=_all_of(name=TEXT, arguments=TEXT)
)
_SAID = Named(
    "ChatMessage",
    object_with(
        role={"const": "assistant"},
        content=_TEXT_OR_NULL,
        reasoning_content=TEXT,
        refusal={"type": "null"},
        tool_calls=list_of(_CALL),
    ),
)
_FINISH = {"enum": ["stop", "length", "content_filter", "tool_calls", None]}
_MODEL = Named(
    "OpenAiModel", _all_of(id=TEXT, object={"const": "model"}, created=_COUNT, owned_by=TEXT)
)


def _completion(kind: str, **choice: Any) -> Schema:
    return object_with(
        *("id", "object", "created", "model", "choices"),
        id=TEXT,
        object={"const": kind},
        created=_COUNT,
        model=TEXT,
        choices=list_of(_all_of(index=_COUNT, finish_reason=_FINISH, **choice)),
        usage={"anyOf": [_USAGE, {"type": "null"}]},
        headwater_sources=list_of(Source) | {"description": "From a collection or the agent"},
    )


_CHUNK = Named("ChatCompletionChunk", _completion("chat.completion.chunk", delta=_SAID))
_VECTOR = {"anyOf": [list_of({"type": "number"}), TEXT]}
_MODEL_NOTE = "A name that `/v1/models` lists. By default the server's own"

_OPERATIONS = [
    Operation(
        "create_chat_completion",
        "POST",
        "/v1/chat/completions",
        "ask",
        "Chat with a model, a collection or the agent",
        "A field that cannot be honoured is refused by name. A stream ends with `data: [DONE]`, "
        "or with an error.",
        body=Body(ChatBody, notes={"model": _MODEL_NOTE}),
        example={"messages": [{"role": "user", "content": "Name three rivers."}], "stream": True},
        reply=Named(
            "ChatCompletion",
            _completion("chat.completion", message=_SAID, logprobs={"type": "null"}),
        ),
        event={
            "anyOf": [events_of({"anyOf": [_CHUNK, _ERROR]}), _all_of(data={"const": "[DONE]"})]
        },
        failures=ALL_FAILURES,
    ),
    Operation(
        "create_embeddings",
        "POST",
        "/v1/embeddings",
        "ask",
        "Embed texts",
        body=Body(EmbeddingsBody, notes={"input": "One text may be given without its list"}),
        example={"input": ["Otters eat fish."]},
        reply=_all_of(
            object={"const": "list"},
            data=list_of(_all_of(object={"const": "embedding"}, index=_COUNT, embedding=_VECTOR)),
            model=TEXT,
            usage=_all_of(prompt_tokens=_COUNT, total_tokens=_COUNT),
        ),
        failures=ALL_FAILURES,
    ),
    Operation(
        "list_openai_models",
        "GET",
        "/v1/models",
        "ask",
        "List the models, collections and agent",
        reply=_all_of(object={"const": "list"}, data=list_of(_MODEL)),
    ),
    Operation(
        "get_openai_model",
        "GET",
        "/v1/models/{model}",
        "ask",
        "Describe one of them",
        parameters={"model": Parameter("Its name, which may have slashes", example="agent")},
        reply=_MODEL,
    ),
]
OPERATIONS = [replace(each, failure=_ERROR) for each in _OPERATIONS]
