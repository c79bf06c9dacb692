"""The keys in a gateway's memory, in step with their files."""

import asyncio
import contextvars
import hmac
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from serve_app.access.identity import Identity
from serve_app.access.keys import Keys, KeyStore, digest_of, id_in
from serve_app.errors import HeadwaterError
from serve_app.events import Failed

POLL_SECONDS = 0.5
# Nobody is admitted on an older reading.
STALE_SECONDS = 2.0
PATIENCE_SECONDS = 5.0
REVOKED = Failed("unauthorized", "the key has been revoked")

logger = logging.getLogger(__name__)


class Keyring:
    def __init__(self, data: str) -> None:
        self._store = KeyStore(data)
        # Its own, so that no other work can hold a revocation back.
        self._thread = ThreadPoolExecutor(1, "keys")
        self._reading = asyncio.Lock()
        self._keys: Keys = {}
        self._read_at = -float("inf")
        self._is_failing = False
        self._polling: asyncio.Task[None] | None = None
        self._watchers: dict[str, set[Callable[[], object]]] = {}
        # It stays true if the files vanish.
        self.ever_had_keys = False

    async def find(self, token: str) -> Identity | None:
        """None unless it is a key. Raises HeadwaterError if it is revoked, or that is unknown."""
        key_id = id_in(token)
        may_be_new = key_id and key_id not in self._keys
        if may_be_new or time.monotonic() - self._read_at > STALE_SECONDS:
            await self.refresh()
        key = self._keys.get(key_id or "")
        if not (key and hmac.compare_digest(key.sha256, digest_of(token))):
            return None
        if key.revoked:
            raise HeadwaterError.of(REVOKED)
        return key.identity

    def is_revoked(self, key_id: str | None) -> bool:
        return key_id is not None and (not (key := self._keys.get(key_id)) or key.revoked)

    @contextmanager
    def watching(self, key_id: str, on_revoked: Callable[[], object]) -> Iterator[None]:
        """Calls `on_revoked` at most once. Raises HeadwaterError if it is too late for that."""
        if self.is_revoked(key_id):
            raise HeadwaterError.of(REVOKED)
        watchers = self._watchers.setdefault(key_id, set())
        watchers.add(on_revoked)
        try:
            yield
        finally:
            watchers.discard(on_revoked)

    async def refresh(self) -> None:
        """Takes in every change that was made before this call. Raises HeadwaterError."""
        if not self._polling:
            self._polling = asyncio.create_task(self._poll(), context=contextvars.Context())
        asked = time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self._reading:
                if self._read_at <= asked:  # callers that queued up share the next reading
                    await self._read()
        except (OSError, ValueError) as error:
            if not self._is_failing:
                logger.error("cannot read the keys: %r", error)
            self._is_failing, self._read_at = True, -float("inf")
            message = "the keys cannot be read; the server's log says why"
            raise HeadwaterError("unavailable", message, retryable=True) from None

    async def _read(self) -> None:
        began, loop = time.monotonic(), asyncio.get_running_loop()
        self._keys = await loop.run_in_executor(self._thread, self._store.read)
        self._read_at, self._is_failing = began, False
        self.ever_had_keys |= bool(self._keys)
        for key_id in list(filter(self.is_revoked, self._watchers)):
            for on_revoked in list(self._watchers.pop(key_id)):
                on_revoked()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(HeadwaterError):
                await self.refresh()

    async def aclose(self) -> None:
        if self._polling:
            self._polling.cancel()
            await asyncio.wait([self._polling])
        self._thread.shutdown(wait=False, cancel_futures=True)
