"""The services as every door gets them: held to the caller's workspace, role and key."""

import asyncio
from contextlib import aclosing
from functools import partial
from typing import Any

from serve_app.access.identity import Identity, Role, admitted
from serve_app.access.keyring import REVOKED, Keyring
from serve_app.errors import HeadwaterError
from serve_app.events import Ending
from serve_app.knowledge import requests as library
from serve_app.requests import (
    AgentRequest,
    Caller,
    DeleteRequest,
    DocumentRagRequest,
    GraphRagRequest,
    IngestRequest,
    ListRequest,
    LlmRequest,
    PromptRequest,
    Request,
    SearchRequest,
    config_owner,
)
from serve_app.service import Service, Stream
from serve_app.wiring import Services

_ASKING = (
    LlmRequest,
    PromptRequest,
    DocumentRagRequest,
    GraphRagRequest,
    SearchRequest,
    AgentRequest,
    ListRequest,
    library.EmbedRequest,
    library.NearestRequest,
    library.MatchRequest,
    library.ReadFileRequest,
)
_WRITING = (
    IngestRequest,
    DeleteRequest,
    library.AddTriplesRequest,
    library.LoadRequest,
    library.KeepFileRequest,
    library.BeginUploadRequest,
    library.UploadChunkRequest,
    library.FinishUploadRequest,
    library.AddToCoreRequest,
    library.LoadCoreRequest,
)


def role_for(request: Request) -> Role:
    """A kind of request that nobody has listed is for admins."""
    if isinstance(request, library.RecordRequest):
        return "ask" if request.action in ("list", "get") else "write"
    if isinstance(request, _ASKING):
        return "ask"
    return "write" if isinstance(request, _WRITING) else "admin"


def guarded(services: Services, keyring: Keyring) -> Services:
    return {name: partial(_call, keyring, service) for name, service in services.items()}


def _call(keyring: Keyring, service: Service[Any], request: Request, caller: Caller) -> Stream:
    identity = admitted.get()  # with no default: a route that admitted nobody gets nothing
    if identity.key_id is None:
        return service(request, caller)
    return _KeyedCall(keyring, identity.key_id).events(identity, service, request, caller)


class _KeyedCall:
    """A revocation interrupts the wait for the next event, so no token pays for a second task."""

    def __init__(self, keyring: Keyring, key_id: str) -> None:
        self._watching = keyring.watching(key_id, self._cut)
        self._waiting: asyncio.Task[Any] | None = None
        self._is_cut = False

    def _cut(self) -> None:
        self._is_cut = True
        if self._waiting:
            self._waiting.cancel()

    async def events(
        self, identity: Identity, service: Service[Any], request: Request, caller: Caller
    ) -> Stream:
        ending: Ending = REVOKED
        loop = asyncio.get_running_loop()
        try:
            identity.require(role_for(request))
            if not identity.workspace == caller.workspace == config_owner(caller):
                raise identity.outside_its_workspace()
            with self._watching:
                async with aclosing(service(request, caller)) as events:
                    self._waiting = asyncio.current_task(loop)
                    async for event in events:
                        if self._is_cut:
                            break
                        self._waiting = None
                        if isinstance(event, Ending):
                            ending = event
                            break
                        yield event
                        if self._is_cut:
                            break
                        self._waiting = asyncio.current_task(loop)
        except HeadwaterError as error:
            ending = error.event
        except asyncio.CancelledError:
            if not (self._is_cut and self._waiting and self._waiting.cancelling() == 1):
                raise
        finally:
            if self._is_cut and self._waiting:
                self._waiting.uncancel()
        yield ending
