"""Fills in a template and asks the model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Result, Spent
from serve_app.prompt.catalog import Catalog
from serve_app.quota.spending import billed
from serve_app.requests import Caller, LlmRequest, Message, PromptRequest, config_owner
from serve_app.service import Service, Stream, collect


@asynccontextmanager
async def open_service(
    config: Config, llm: Service[LlmRequest], passed_on: Service[LlmRequest] | None = None
) -> AsyncIterator[Service[PromptRequest]]:
    """`passed_on` is the same service, for an answer whose events are not looked at."""
    catalog = await asyncio.to_thread(Catalog, config.data)

    async def stream(request: PromptRequest, caller: Caller) -> Stream:
        template, preface = await catalog.find(config_owner(caller), request.id)
        system, prompt = await template.render(request.variables, preface)
        if template.gives_json and (request.json_schema is not None or request.tools):
            message = f"template {request.id!r} gives JSON, so it takes no json_schema or tools"
            raise HeadwaterError("invalid-request", message)
        # Many chat templates take one system text, and only at the start.
        systems = [system, *(turn.content for turn in request.earlier if turn.role == "system")]
        earlier = [turn for turn in request.earlier if turn.role != "system"]
        question = LlmRequest(
            system="\n\n".join(filter(None, systems)),
            messages=[*earlier, Message(role="user", content=prompt), *request.messages],
            json_schema=template.schema if template.gives_json else request.json_schema,
            strict_schema=request.strict_schema,
            tools=request.tools,
            tool_choice=request.tool_choice,
            **request.model_settings(),
        )
        if template.gives_json:
            spent: list[Spent] = []
            try:
                reply = await collect(billed(question, llm(question, caller), spent.append))
                value = await template.read(reply)
            except HeadwaterError:
                if spent:
                    yield spent[0]
                raise
            yield Result(value)
            yield reply.done
        else:
            async with aclosing((passed_on or llm)(question, caller)) as events:
                async for event in events:
                    yield event

    async with aclosing(catalog):
        await catalog.warm()
        yield stream
