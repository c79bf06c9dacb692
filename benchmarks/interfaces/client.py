"""The async Python client."""

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.interfaces import Ask, fields_of
from benchmarks.tally import Reader
from serve_app import AsyncClient, Text


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    client = AsyncClient(options.url, token=options.token)
    call = getattr(client, options.service.replace("text-completion", "llm").replace("-", "_"))

    async def ask(question: str, reader: Reader) -> None:
        async for event in call(**fields_of(options, question)):
            if isinstance(event, Text):
                reader.feed(event.text)

    yield ask
