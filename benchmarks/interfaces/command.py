"""The command line: a process for each question, whose start counts towards the first token."""

import asyncio
import codecs
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

from benchmarks.interfaces import Ask
from benchmarks.tally import Broken, Reader

_COMMANDS = {
    "text-completion": ("llm", "{}"),
    "prompt": ("prompt", "question", "question={}"),
    "document-rag": ("ask", "{}"),
    "graph-rag": ("ask", "--graph", "{}"),
    "agent": ("agent", "{}"),
}


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    env = os.environ | {"HEADWATER_URL": options.url, "HEADWATER_TOKEN": options.token or ""}

    async def ask(question: str, reader: Reader) -> None:
        words = [word.format(question) for word in _COMMANDS[options.service]]
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-m",
            "serve_app",
            *words,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            env=env,
        )
        assert process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            while data := await process.stdout.read(2**16):
                reader.feed(decoder.decode(data))
            _, complaint = await process.communicate()
            if process.returncode:
                raise Broken(complaint.decode())
        finally:
            with suppress(ProcessLookupError):
                process.kill()

    yield ask
