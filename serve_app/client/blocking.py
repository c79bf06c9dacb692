"""The blocking client. It uses urllib, which loads in a fraction of other HTTP libraries' time."""

from collections.abc import Generator
from contextlib import suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, TypedDict
from urllib.error import URLError
from urllib.request import AbstractHTTPHandler, OpenerDirector, ProxyHandler, Request

from serve_app.client.calls import Call, Calls, Graph, Mode
from serve_app.client.replies import Reader, cut_off, refusal, text_of
from serve_app.errors import HeadwaterError
from serve_app.events import Event, Result, Source, Sources

_CONNECT_TIMEOUT = 10
_READ_SIZE = 2**16


class Ingested(TypedDict):
    document_id: str
    status: str
    passages: int


class Stream:
    """One call's events, ending in `Done`. Reading sends the call; leaving the loop cancels it."""

    def __init__(self, events: Generator[Event, None, None]) -> None:
        self._unread = [events]

    def __iter__(self) -> Generator[Event, None, None]:
        if not self._unread:
            raise RuntimeError("a stream can be read only once")
        # The loop gets the only reference, so the generator closes as soon as the loop is left.
        return self._unread.pop()

    def text(self) -> str:
        """The whole answer."""
        return "".join(map(text_of, self))

    def result(self) -> Any:
        """The value of a call that answers in JSON."""
        results = [event.value for event in self if isinstance(event, Result)]
        if not results:
            raise HeadwaterError("invalid-request", "this call answers in text, not in JSON")
        return results[-1]


class Client(Calls[Stream]):
    """Each call has a connection of its own, so threads can share a client."""

    def ingest(
        self,
        content: bytes,
        filename: str,
        *,
        document_id: str | None = None,
        collection: str = "default",
        graph: Graph = "fast",
    ) -> list[Ingested]:
        """Stores a file, and returns what became of each document in it."""
        call = self.ingest_stream(
            content, filename, document_id=document_id, collection=collection, graph=graph
        )
        return list(call.result()["documents"])

    def search(
        self,
        query: str,
        *,
        collection: str = "default",
        mode: Mode = "document",
        limit: int | None = None,
    ) -> list[Source]:
        """The passages that a RAG service would answer from, best first."""
        events = self._search(query, collection, mode, limit)
        return [source for e in events if isinstance(e, Sources) for source in e.sources]

    def documents(self, collection: str = "default") -> list[dict[str, Any]]:
        """Each has `document_id`, `title` and `passages`."""
        return list(self._resource("GET", "documents", collection=collection).result()["documents"])

    def collections(self) -> list[dict[str, Any]]:
        """Each has `name`, `documents` and `passages`."""
        return list(self._resource("GET", "collections").result()["collections"])

    def delete_document(self, document_id: str, *, collection: str = "default") -> None:
        self._resource("DELETE", "documents", collection=collection, id=document_id).result()

    def delete_collection(self, collection: str) -> int:
        """Returns how many documents it held."""
        return int(
            self._resource("DELETE", "collections", collection=collection).result()["deleted"]
        )

    def models(self) -> list[dict[str, Any]]:
        """Each has `name`, `id` and `default`."""
        return list(self._resource("GET", "models").result()["models"])

    def status(self) -> list[dict[str, Any]]:
        """The services. Each has `name`, `state` and `replicas`."""
        return list(self._resource("GET", "status").result()["services"])

    def _stream(self, call: Call) -> Stream:
        return Stream(self._events(call))

    def _events(self, call: Call) -> Generator[Event, None, None]:
        request = Request(call.url, call.body, call.headers, method=call.method)
        try:
            with self._opener.open(request, timeout=self._timeout) as reply:
                if reply.status != 200 or reply.headers.get_content_type() != "text/event-stream":
                    raise refusal(self._endpoint.url, reply.status, reply.read(_READ_SIZE))
                reader = Reader()
                while not reader.ended:
                    yield from reader.feed(reply.read1(_READ_SIZE))
        except URLError as error:
            raise self._endpoint.unreachable(error.reason) from error
        except TimeoutError as error:
            message = f"the server was silent for {self._timeout} s"
            raise HeadwaterError("timeout", message, retryable=True) from error
        except (OSError, HTTPException) as error:
            raise cut_off() from error

    @cached_property
    def _opener(self) -> OpenerDirector:
        """Follows no redirect, which would hand the token to another host."""
        opener = OpenerDirector()
        opener.add_handler(_Handler())
        if not self._endpoint.is_local:
            opener.add_handler(ProxyHandler())
        return opener


class _Connection(HTTPConnection):
    def request(self, *args: Any, **kwargs: Any) -> None:
        silence = self.timeout
        self.timeout = min(silence or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT)
        self.connect()
        self.sock.settimeout(silence)
        # A server may refuse an upload and hang up midway. Its reply says why.
        with suppress(OSError):
            super().request(*args, **kwargs)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Handler(AbstractHTTPHandler):
    http_request = https_request = AbstractHTTPHandler.do_request_

    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_SecureConnection, request)

    def unknown_open(self, request: Request) -> HTTPResponse:
        raise URLError(f"a {request.type} proxy is not supported")
