"""The shape of TrustGraph's further services."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.requests import Caller, config_owner
from serve_app.stored.flows import Flow
from serve_app.stored.store import Store
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields
from serve_app.wiring import Services

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """A global service gets the flow `default`."""

    config: Config
    services: Services
    caller: Caller
    flow: Flow
    store: Store

    @property
    def config_owner(self) -> str:
        return config_owner(self.caller)


Replies = AsyncGenerator[Message, None]
# The edge marks the last reply, and makes one of an error. REST without `streaming` carries one.
Operation = Callable[[Context, Fields], Replies]
# The frames end once all that the importer sent was read. A bad one is `{"unreadable": why}`.
# An error closes the socket with its message.
SocketImport = Callable[[Context, AsyncIterator[Fields]], Awaitable[None]]


def field_of(fields: Fields, name: str, shape: type[T]) -> T:
    """A field that the request must have."""
    try:
        return msgspec.convert(fields.get(name), shape)
    except msgspec.ValidationError as error:
        raise HeadwaterError("invalid-request", f"{name.replace('_', '-')}: {error}") from None


def served(table: Mapping[str, T], name: object, what: str = "operation") -> T:
    """The entry of that name, or an error that lists what is served."""
    if isinstance(name, str) and name in table:
        return table[name]
    known = ", ".join(table) or "none"
    message = f"unknown {what} {name!r:.200}, which is not served; this server has {known}"
    raise HeadwaterError("not-found", message)
