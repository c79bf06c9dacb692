"""Credentials that expire, and that their SDK renews by blocking calls."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from serve_app.llm.refusals import ProviderError

T = TypeVar("T")


class Renewed(Generic[T]):
    """Renews in a thread, once for all requests, which wait only if the old value is useless.

    `fetch` raises ProviderError. `stale` and `expired` must not block.
    """

    def __init__(
        self, fetch: Callable[[], T], stale: Callable[[], bool], expired: Callable[[], bool]
    ) -> None:
        self._fetch, self._stale, self._expired = fetch, stale, expired
        self._value: T | None = None
        self._renewal = asyncio.create_task(self._renew())

    async def get(self) -> T:
        if self._value is not None and self._expired():
            self._value = None
        if self._renewal.done() and (self._value is None or self._stale()):
            self._renewal = asyncio.create_task(self._renew())
        if self._value is not None:
            return self._value
        outcome = await asyncio.shield(self._renewal)
        if isinstance(outcome, ProviderError):
            raise outcome.without(())  # a copy, or its traceback would grow with each waiter
        return outcome

    async def _renew(self) -> T | ProviderError:
        try:
            self._value = await asyncio.to_thread(self._fetch)
        except ProviderError as error:
            return error
        return self._value

    async def aclose(self) -> None:
        self._renewal.cancel()
