"""What these services share: reading a request, and asking the library."""

import asyncio
import base64
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from serve_app.access.identity import admitted
from serve_app.errors import HeadwaterError
from serve_app.events import Failed, Result
from serve_app.knowledge.requests import RecordRequest
from serve_app.requests import Request
from serve_app.trustgraph.operations import Context, Operation, Replies, field_of, served
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields, caller_of

Answer = Callable[[Context, Fields], Awaitable[Message]]


def replying(answer: Answer) -> Operation:
    async def operation(context: Context, fields: Fields) -> Replies:
        yield await answer(context, fields)

    return operation


def by_operation(answers: Mapping[str, Answer]) -> Operation:
    return replying(
        lambda context, fields: served(answers, fields.get("operation"))(context, fields)
    )


async def results(context: Context, request: Request) -> AsyncGenerator[Any, None]:
    async with aclosing(context.services["library"](request, context.caller)) as events:
        async for event in events:
            if isinstance(event, Result):
                yield event.value
            elif isinstance(event, Failed):
                raise HeadwaterError.of(event)


async def ask(context: Context, kind: type[Request], **fields: Any) -> list[Any]:
    """The library's results. A field that is None has its default."""
    request = kind.checked({name: value for name, value in fields.items() if value is not None})
    return [value async for value in results(context, request)]


async def records(
    context: Context, shelf: str, action: str, record_id: str | None = None, /, **details: Any
) -> list[Fields]:
    return await ask(
        context, RecordRequest, shelf=shelf, action=action, id=record_id, details=details
    )


def of_user_in(record: Fields, context: Context) -> Context:
    """1.7 names the user inside a record, where the edge does not look."""
    admitted.get().check_claims(record.get("user"), record.get("workspace"))
    if record.get("user") and context.caller.workspace == "default":
        return replace(context, caller=caller_of({"user": record["user"]}))
    return context


def user_of(context: Context) -> str:
    return "trustgraph" if context.caller.workspace == "default" else context.caller.workspace


def refuse_filters(fields: Fields, *names: str) -> None:
    """An answer that ignored one of these would be wrong."""
    if name := next(filter(fields.get, names), None):
        raise HeadwaterError("invalid-request", f"the filter {name} is not served")


async def content_of(fields: Fields, name: str) -> bytes:
    text = field_of(fields, name, str)
    try:
        return await asyncio.to_thread(
            lambda: base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True)
        )
    except ValueError:
        raise HeadwaterError("invalid-request", f"{name}: must be base64") from None


def removing(shelf: str, key: str) -> Answer:
    """Removes the record whose id the request has under `key`."""

    async def answer(context: Context, fields: Fields) -> Message:
        await records(context, shelf, "remove", field_of(fields, key, str))
        return {}

    return answer
