"""A user's function as a tool. What is not async runs in a thread."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Executor
from contextlib import aclosing
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from serve_app.agent.settings import PythonTool
from serve_app.agent.tools.tool import Tool, ToolContext, ToolError, as_text, parameters_of
from serve_app.errors import SetupError, describe
from serve_app.events import Text
from serve_app.service import Stream
from serve_app.user_code import in_thread, loading


def load(settings: PythonTool, threads: Executor) -> Tool:
    """Blocks, since it imports the user's module."""
    try:
        with loading(settings.function) as named:
            function = named if settings.options is None else named(**settings.options)
            return _tool(settings, function, threads)
    except SetupError as error:
        raise SetupError(f"tool {settings.name}: {error}") from error


def _tool(settings: PythonTool, function: Callable[..., Any], threads: Executor) -> Tool:
    named = [
        parameter
        for parameter in inspect.signature(function, eval_str=True).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    wants_context = [each.name for each in named if each.annotation is ToolContext]
    model = _model_of([each for each in named if each.name not in wants_context])

    async def run(arguments: dict[str, Any], context: ToolContext) -> Stream:
        try:
            checked = model.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"bad arguments: {describe(error)}") from None
        typed = {str(f.alias): getattr(checked, name) for name, f in model.model_fields.items()}
        call = partial(function, **arguments | typed | dict.fromkeys(wants_context, context))
        async with aclosing(_values(call, threads)) as values:
            async for value in values:
                if value is not None:
                    yield Text(as_text(value))

    if settings.arguments is None:
        parameters = model.model_json_schema() | {"additionalProperties": False}
    else:
        parameters = parameters_of(settings.arguments)
    return Tool(settings, settings.name, inspect.getdoc(function) or "", parameters, run)


def _model_of(parameters: list[inspect.Parameter]) -> type[BaseModel]:
    """The fields have aliases, since a model reserves names such as `json` and `schema`."""
    fields: dict[str, Any] = {
        f"field_{position}": (
            Any if each.annotation is each.empty else each.annotation,
            Field(... if each.default is each.empty else each.default, alias=each.name),
        )
        for position, each in enumerate(parameters)
    }
    return create_model("Arguments", __config__=ConfigDict(extra="ignore"), **fields)


async def _values(call: "partial[Any]", threads: Executor) -> AsyncGenerator[Any, None]:
    is_async = inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call)
    result = call() if is_async else await asyncio.wrap_future(threads.submit(call))
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, Generator):
        result = in_thread(result, threads)
    if not isinstance(result, AsyncGenerator):
        yield result
        return
    async with aclosing(result):
        async for value in result:
            yield value
            await asyncio.sleep(0)  # one that never waits could not be timed out
