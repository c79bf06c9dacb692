"""SSE and the OpenAI API, read by callbacks: a full client would take CPU from the server."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from urllib.parse import urlsplit

import httptools
import orjson

from benchmarks.interfaces import Ask, fields_of, text_of
from benchmarks.tally import Broken, Reader, Refused


class Exchange(asyncio.Protocol):
    """One request on a connection of its own, and its reply."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.rest = reader, b""
        self._parser = httptools.HttpResponseParser(self)
        self._ended: asyncio.Future[Broken | None] = asyncio.get_running_loop().create_future()
        self._has_events, self._retry_after = False, 1.0

    async def run(self, options: Namespace, line: str, headers: list[str], body: bytes) -> None:
        server = urlsplit(options.url)
        head = [f"{line} HTTP/1.1", f"host: {server.netloc}", *headers]
        head += [f"{name}: {value}" for name, value in options.header]
        self.transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: self, server.hostname, server.port
        )
        with closing(self.transport):
            self.transport.write("\r\n".join([*head, "", ""]).encode() + body)
            if failure := await self._ended:
                raise failure

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            self.end(Broken(error.__context__ or error))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"content-type":
            self._has_events = value.startswith(b"text/event-stream")
        elif name.lower() == b"retry-after":
            self._retry_after = float(value)

    def on_body(self, data: bytes) -> None:
        if not self._has_events:
            self.rest += data
            return
        *lines, self.rest = (self.rest + data).split(b"\n")
        for line in lines:
            if line.startswith((b"data: {", b"data:{")):
                self.reader.feed(text_of(orjson.loads(line[5:])))

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status == 503:
            self.end(Refused(self._retry_after))
        elif status != 200:
            self.end(Broken(f"status {status}: {self.rest.decode(errors='replace')}"))
        else:
            if not self._has_events:
                self.reader.feed(text_of(orjson.loads(self.rest)))
            self.end(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.end(Broken("the connection closed early"))

    def end(self, failure: Broken | None) -> None:
        if not self._ended.done():
            self._ended.set_result(failure)


@asynccontextmanager
async def connect(options: Namespace) -> AsyncIterator[Ask]:
    headers = ["content-type: application/json"]
    headers += [f"authorization: Bearer {options.token}"] if options.token else []
    model = options.model if options.service == "text-completion" else options.service

    async def ask(question: str, reader: Reader) -> None:
        if options.api == "openai":
            path, messages = "/v1/chat/completions", [{"role": "user", "content": question}]
            body = orjson.dumps({"model": model, "stream": not options.whole, "messages": messages})
        else:
            path = f"/api/v1/flow/default/service/{options.service}"
            body = orjson.dumps(fields_of(options, question) | {"streaming": not options.whole})
        length = f"content-length: {len(body)}"
        await Exchange(reader).run(options, f"POST {path}", [*headers, length], body)

    yield ask
