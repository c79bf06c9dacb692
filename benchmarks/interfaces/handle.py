"""A service's Ray handle. The URL is ray://ADDRESS, and the environment is that of Ray's nodes."""

import asyncio
import logging
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from benchmarks.interfaces import Ask, fields_of
from benchmarks.tally import Reader
from deployments import running
from deployments.handles import get_handle
from serve_app import Text


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    running.connect(urlsplit(options.url).netloc, log_to_driver=False)
    call = await asyncio.to_thread(get_handle, options.service.replace("text-completion", "llm"))

    async def ask(question: str, reader: Reader) -> None:
        async for event in call(fields_of(options, question)):
            if isinstance(event, Text):
                reader.feed(event.text)

    yield ask
