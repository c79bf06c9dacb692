"""What each key has used of each model, kept in `usage/` under `data`.

A gateway writes its own running totals under a new name, and then removes its older file. Of two
copies of a gateway's totals the later one wins, so files can be merged at any time with no lock.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from contextvars import Context
from functools import cached_property
from typing import NamedTuple
from uuid import uuid4

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.stored.folders import Folder, folder_at

FORMAT = 1
SAVE_SECONDS = 2.0
MAX_FILES = 32

logger = logging.getLogger(__name__)


class Heading(NamedTuple):
    """The operator has no `key` and no `workspace`."""

    month: str
    workspace: str | None
    key: str | None
    name: str
    model: str


class Counts(msgspec.Struct, array_like=True):
    """`estimated_tokens` is the part of the other two that no provider reported."""

    requests: int = 0
    cancelled: int = 0
    in_tokens: int = 0
    out_tokens: int = 0
    estimated_tokens: int = 0

    def add(self, more: "Counts") -> None:
        self.requests += more.requests
        self.cancelled += more.cancelled
        self.in_tokens += more.in_tokens
        self.out_tokens += more.out_tokens
        self.estimated_tokens += more.estimated_tokens


class _Totals(msgspec.Struct):
    revision: int
    rows: list[tuple[Heading, Counts]]


class _File(msgspec.Struct):
    format: int
    gateways: dict[str, _Totals]


def this_month() -> str:
    return time.strftime("%Y-%m", time.gmtime())


class Usage:
    def __init__(self, data: str) -> None:
        self._uri, self._id = f"{data.rstrip('/')}/usage", uuid4().hex
        self._rows: defaultdict[Heading, Counts] = defaultdict(Counts)
        self._revision = self._saved_revision = 0
        self._saved_as: str | None = None
        self._saving: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._is_failing = False

    def add(self, heading: Heading, counts: Counts) -> None:
        self._rows[heading].add(counts)
        self._revision += 1
        if not self._saving:
            self._saving = asyncio.create_task(self._keep_saving(), context=Context())

    async def rows(self) -> list[tuple[Heading, Counts]]:
        """Those of every gateway, past and present. A heading may come more than once."""
        try:
            gateways, _ = await asyncio.to_thread(self._read_all)
        except OSError as error:
            logger.error("cannot read usage in %s: %s", self._uri, error)
            message = "the usage cannot be read; the server's log says why"
            raise HeadwaterError("unavailable", message, retryable=True) from None
        gateways.pop(self._id, None)
        return [*self._rows.items(), *(row for each in gateways.values() for row in each.rows)]

    async def aclose(self) -> None:
        self._closing.set()
        while self._saving:
            await self._saving

    async def _keep_saving(self) -> None:
        while self._saved_revision < self._revision:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), SAVE_SECONDS)
            is_last_try, revision = self._closing.is_set(), self._revision
            content = _encode({self._id: _Totals(revision, list(self._rows.items()))})
            try:
                await asyncio.to_thread(self._save, content)
                self._saved_revision, self._is_failing = revision, False
            except OSError as error:
                if is_last_try or not self._is_failing:
                    logger.warning("cannot save usage in %s: %s", self._uri, error)
                self._is_failing = True
                if is_last_try:
                    break
        self._saving = None

    @cached_property
    def _folder(self) -> Folder:
        return folder_at(self._uri)

    def _save(self, content: bytes) -> None:
        older, self._saved_as = self._saved_as, self._write(content)
        if older:
            self._remove([older])
        elif len(self._names()) > MAX_FILES:  # only a gateway's first file adds to their number
            self._merge_files()

    def _merge_files(self) -> None:
        try:
            gateways, names = self._read_all()
        except HeadwaterError as error:
            logger.warning("%s", error)
        else:
            self._write(_encode(gateways))
            self._remove(names)

    def _read_all(self) -> tuple[dict[str, _Totals], set[str]]:
        gateways: dict[str, _Totals] = {}
        read: set[str] = set()
        missed = True
        while missed:  # a file that has gone has a successor
            missed = False
            for name in self._names() - read:
                read.add(name)
                try:
                    found = _decode(name, self._folder.read(name))
                except FileNotFoundError:
                    found, missed = {}, True
                for gateway, totals in found.items():
                    if gateway not in gateways or gateways[gateway].revision < totals.revision:
                        gateways[gateway] = totals
        return gateways, read

    def _names(self) -> set[str]:
        return {name for name in self._folder.names() if name.endswith(".json") and name[0] != "."}

    def _write(self, content: bytes) -> str:
        self._folder.write(name := f"{uuid4().hex}.json", content)
        return name

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):  # another gateway has merged it
                self._folder.remove(name)


def _encode(gateways: dict[str, _Totals]) -> bytes:
    return msgspec.json.encode(_File(FORMAT, gateways))


def _decode(name: str, content: bytes) -> dict[str, _Totals]:
    with suppress(msgspec.DecodeError):
        if (file := msgspec.json.decode(content, type=_File)).format == FORMAT:
            return file.gateways
    raise HeadwaterError("internal", f"usage/{name} is damaged, or from a later Headwater")
