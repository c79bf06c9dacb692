"""A user's function as a tool. What is not async runs in a thread."""

import asyncio
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Executor
from contextlib import aclosing
from functools import partial
from hashlib import sha256
from importlib import import_module, util
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from serve_app.agent.settings import PythonTool
from serve_app.agent.tools.tool import Tool, ToolContext, ToolError, as_text, parameters_of
from serve_app.errors import SetupError, describe
from serve_app.events import Text
from serve_app.service import Stream

_END = object()


def load(settings: PythonTool, threads: Executor) -> Tool:
    """Blocks, since it imports the user's module."""
    try:
        module, _, name = settings.function.rpartition(":")
        function = getattr(_import(module), name)
        if settings.options is not None:
            function = function(**settings.options)
        return _tool(settings, function, threads)
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise SetupError(
            f"tool {settings.name}: cannot load {settings.function}: {cause}"
        ) from error


def _import(module: str) -> ModuleType:
    if not module.endswith(".py"):
        return import_module(module)
    name = f"headwater_tools_{sha256(module.encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, module)
        assert spec and spec.loader
        sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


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
        result = _in_threads(result, threads)
    if not isinstance(result, AsyncGenerator):
        yield result
        return
    async with aclosing(result):
        async for value in result:
            yield value
            await asyncio.sleep(0)  # one that never waits could not be timed out


async def _in_threads(
    values: Generator[Any, Any, Any], threads: Executor
) -> AsyncGenerator[Any, None]:
    step = threads.submit(next, values, _END)
    try:
        while (value := await asyncio.wrap_future(step)) is not _END:
            yield value
            step = threads.submit(next, values, _END)
    finally:
        # A generator cannot be closed while it runs.
        step.add_done_callback(lambda _: threads.submit(values.close))
