"""The blocking client. It uses urllib, which loads in a fraction of other HTTP libraries' time."""

from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cached_property, wraps
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.error import URLError
from urllib.request import AbstractHTTPHandler, OpenerDirector, ProxyHandler, Request

from serve_app.client import values
from serve_app.client.calls import Call, Calls, ReadOnce
from serve_app.client.endpoint import CONNECT_TIMEOUT
from serve_app.client.failures import cut_off, timed_out
from serve_app.client.replies import reader_for, result_of, text_of
from serve_app.events import Event

P = ParamSpec("P")
T = TypeVar("T")
_READ_SIZE = 2**16


class Stream(ReadOnce[Generator[Event, None, None]]):
    """One call's events, ending in `Done`. Reading sends the call; leaving the loop cancels it."""

    def __iter__(self) -> Generator[Event, None, None]:
        return self._take()

    def text(self) -> str:
        """The whole answer."""
        return "".join(map(text_of, self))

    def result(self) -> Any:
        """The value of a call that answers in JSON."""
        return result_of(self)


def _blocking(
    plan: Callable[Concatenate[Calls[Any], P], values.Plan[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(plan)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        stream, read = plan(client, *args, **kwargs)
        return read(stream)

    return method


class Client(Calls[Stream]):
    """Each call has a connection of its own, so threads can share a client."""

    ingest = _blocking(values.ingest)
    search = _blocking(values.search)
    documents = _blocking(values.documents)
    collections = _blocking(values.collections)
    delete_document = _blocking(values.delete_document)
    delete_collection = _blocking(values.delete_collection)
    models = _blocking(values.models)
    status = _blocking(values.status)
    call_json = _blocking(values.call_json)

    def _stream(self, call: Call) -> Stream:
        return Stream(self._events(call))

    def _events(self, call: Call) -> Generator[Event, None, None]:
        request = Request(call.url, call.body, call.headers, method=call.method)
        try:
            with self._opener.open(request, timeout=call.timeout) as reply:
                reader = reader_for(call, reply.status, reply.headers.get)
                while not reader.ended:
                    yield from reader.feed(reply.read1(_READ_SIZE))
        except URLError as error:
            raise self._endpoint.unreachable(error.reason) from error
        except TimeoutError as error:
            raise timed_out(call.timeout) from error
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
        self.timeout = min(silence or CONNECT_TIMEOUT, CONNECT_TIMEOUT)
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
