"""A Ray Serve deployment of the user's as a tool of the agent."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from ray import serve

from serve_app.agent.tools.tool import ToolContext


def serve_handle(
    app: str,
    deployment: str | None = None,
    method: str = "__call__",
    stream: bool = False,
    pass_caller: bool = False,
) -> Callable[..., AsyncIterator[Any]]:
    """A factory for a `python` tool. The deployment need not run until the tool is called."""
    handle: Any = None

    def find() -> Any:
        if deployment:
            return serve.get_deployment_handle(deployment, app)
        return serve.get_app_handle(app)

    async def call(_context: ToolContext, **arguments: Any) -> AsyncIterator[Any]:
        nonlocal handle
        if handle is None:
            # Finding it blocks, but `options` starts its router, which needs this loop.
            handle = (await asyncio.to_thread(find)).options(method_name=method, stream=stream)
        if pass_caller:
            arguments |= {"workspace": _context.caller.workspace, "collection": _context.collection}
        response = handle.remote(**arguments)
        try:
            if stream:
                async for piece in response:
                    yield piece
            else:
                yield await response
        finally:
            response.cancel()

    return call
