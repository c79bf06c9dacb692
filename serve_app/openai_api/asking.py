"""A chat request as the request of a service."""

from typing import Any

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.openai_api.call_ids import id_and_state
from serve_app.openai_api.errors import FieldError
from serve_app.openai_api.fields import Call, ChatBody, ResponseFormat, Turn
from serve_app.openai_api.footer import without_footer
from serve_app.openai_api.models import Target
from serve_app.requests import (
    AgentRequest,
    DocumentRagRequest,
    GraphRagRequest,
    LlmRequest,
    Message,
    PastCall,
    Request,
    Tool,
)

_QUESTIONS: dict[str, tuple[type[Request], str]] = {
    "document-rag": (DocumentRagRequest, "query"),
    "graph-rag": (GraphRagRequest, "query"),
    "agent": (AgentRequest, "question"),
}


def request_for(config: Config, target: Target, body: ChatBody) -> Request:
    messages = [_message(turn, f"messages[{n}]") for n, turn in enumerate(body.messages)]
    most_tokens = body.max_completion_tokens or body.max_tokens
    settings = {
        "temperature": body.temperature,
        # Some models refuse even the neutral value, which many clients send unasked.
        "top_p": None if body.top_p == 1 else body.top_p,
        "max_tokens": most_tokens,
        "stop": body.stop or None,
    }
    tools, choice = _tools(body)
    if target.service == "llm":
        settings |= _shape(body.response_format)
        fields = {"model": target.subject, "tools": tools, "tool_choice": choice}
        return LlmRequest.checked(settings | fields | {"messages": messages})
    # Chat applications offer their tools unasked, and an answer that calls none honours `auto`.
    if choice == "required":
        raise FieldError("tool_choice", f"{target.service} cannot call a client's tools")
    if body.response_format.type != "text":
        raise FieldError("response_format", f"{target.service} answers in text alone")
    if most_tokens:
        # They also send a limit that knows nothing of the window, which the passages must share.
        window = config.model_named(config.service_models.get(target.service)).window
        settings["max_tokens"] = min(most_tokens, window // 2)
    kind, key = _QUESTIONS[target.service]
    asked = {key: _take_question(messages), "messages": messages, "collection": target.subject}
    try:
        return kind.checked(settings | asked)
    except HeadwaterError as error:
        raise FieldError("messages", error.message) from None


def _take_question(messages: list[Message]) -> str:
    spoken = [at for at, message in enumerate(messages) if message.role != "system"]
    if not spoken or messages[spoken[-1]].role != "user":
        raise FieldError("messages", "the last one must be the user's question")
    return messages.pop(spoken[-1]).content


def _message(turn: Turn, place: str) -> Message:
    for name in ("audio", "function_call"):
        if getattr(turn, name):
            raise FieldError(f"{place}.{name}", "this server cannot honour it; leave it out")
    text = _text(turn.content, f"{place}.content") or turn.refusal
    fields = {
        "role": "system" if turn.role == "developer" else turn.role,
        "content": without_footer(text) if turn.role == "assistant" else text,
        "tool_calls": [_past_call(call) for call in turn.tool_calls],
        "tool_call_id": id_and_state(turn.tool_call_id)[0] if turn.tool_call_id else None,
    }
    try:
        return Message.checked(fields)
    except HeadwaterError as error:
        raise FieldError(place, error.message) from None


def _text(content: Any, place: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise FieldError(place, "must be a string or a list of parts")
    texts = []
    for number, part in enumerate(content):
        match part:
            case {"type": "text", "text": str(text)} | {"type": "refusal", "refusal": str(text)}:
                texts.append(text)
            case {"type": "reasoning" | "thinking"}:
                pass
            case {"type": str(kind)} if kind != "text":
                raise FieldError(f"{place}[{number}]", f"only text is served, not {kind:.80}")
            case _:
                raise FieldError(f"{place}[{number}]", "must have a type and a text")
    return "\n".join(texts)


def _past_call(call: Call) -> PastCall:
    call_id, state = id_and_state(call.id)
    function = call.function
    return PastCall(id=call_id, name=function.name, arguments=function.arguments, state=state)


def _tools(body: ChatBody) -> tuple[list[Tool], str | None]:
    """A choice of certain tools is made by offering no others."""
    tools = [Tool(**dict(offered.function)) for offered in body.tools]
    match body.tool_choice:
        case "required" if not tools:
            raise FieldError("tool_choice", "required needs tools")
        case None | "auto" | "none" | "required":
            return tools, body.tool_choice
        case {"type": "function"}:
            return _chosen(tools, [body.tool_choice]), "required"
        case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": [_, *_] as allowed}}:
            return _chosen(tools, allowed), mode
    raise FieldError("tool_choice", "must be auto, none, required, a function or allowed_tools")


def _chosen(tools: list[Tool], choices: list[Any]) -> list[Tool]:
    offered, chosen = {tool.name: tool for tool in tools}, {}
    for choice in choices:
        match choice:
            case {"function": {"name": str(name)}} if name in offered:
                chosen[name] = offered[name]
            case _:
                raise FieldError("tool_choice", "must name a function that is in tools")
    return list(chosen.values())


def _shape(asked: ResponseFormat) -> dict[str, Any]:
    if asked.type == "text":
        return {}
    if asked.type == "json_object":
        return {"json_schema": {"type": "object"}}
    if not (schema := asked.json_schema):
        raise FieldError("response_format.json_schema", "is required with that type")
    described = {"description": schema.description} if schema.description else {}
    definition = described | (schema.definition or {"type": "object"})
    return {"json_schema": definition, "strict_schema": schema.strict}
