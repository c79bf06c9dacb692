"""Gateways tell each other what each key has spent, off the path of any request.

News holds running totals, so it may be lost or come twice. A lone gateway does nothing here.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from serve_app.quota.accounts import Account, Reading

NEWS_SECONDS = 0.1
BEAT_SECONDS = 1.0
# After this silence a gateway's open streams no longer count.
SILENCE_SECONDS = 5.0


class Standing(NamedTuple):
    requests: Reading
    tokens: Reading
    open: int


class News(NamedTuple):
    """The first that arrives has every key, and later ones those that have changed."""

    sender: str
    keys: dict[str, Standing]


class PeerGoneError(Exception):
    """That gateway will never answer again."""


# Gives whether the named gateway took the news.
Send = Callable[[str, News], Awaitable[bool]]


@dataclass
class _Peer:
    keys: dict[str, Standing] = field(default_factory=dict)
    heard_at: float | None = None
    open: dict[str, int] = field(default_factory=dict)


class Exchange:
    def __init__(self, name: str, accounts: defaultdict[str, Account], send: Send) -> None:
        self._name, self._accounts, self._send = name, accounts, send
        self._peers: dict[str, _Peer] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def meet(self, name: str) -> None:
        """A new gateway meets those that it finds, and they meet it when its news comes."""
        if name not in self._peers:
            self._peers[name] = _Peer()
            self._start(self._inform(name))
            if len(self._peers) == 1:
                self._start(self._doubt_the_silent())

    def receive(self, news: News) -> None:
        self.meet(news.sender)
        peer = self._peers[news.sender]
        unspent = None if peer.heard_at is None else 0
        peer.heard_at = monotonic()
        for key, now in news.keys.items():
            account, before = self._accounts[key], peer.keys.get(key)
            account.requests.follow(now.requests, before.requests.spent if before else unspent)
            account.tokens.follow(now.tokens, before.tokens.spent if before else unspent)
        peer.keys |= news.keys
        self._count_open(peer, {key: now.open for key, now in peer.keys.items() if now.open})

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Awaitable[None]) -> None:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _inform(self, name: str) -> None:
        """One message is on its way at a time, so a slow gateway has no queue of them."""
        told: dict[str, tuple[int, int, int]] = {}
        accounts, beat_due = self._accounts, 0.0
        with suppress(PeerGoneError):
            while True:
                now = {k: (a.requests.spent, a.tokens.spent, a.open) for k, a in accounts.items()}
                changed = {
                    key: Standing(account.requests.read(), account.tokens.read(), account.open)
                    for key, account in accounts.items()
                    if now[key] != told.get(key)
                }
                is_due = changed or monotonic() >= beat_due
                if is_due and await self._send(name, News(self._name, changed)):
                    told, beat_due = now, monotonic() + BEAT_SECONDS
                await asyncio.sleep(NEWS_SECONDS)
        self._count_open(self._peers.pop(name), {})

    async def _doubt_the_silent(self) -> None:
        while self._peers:
            for peer in self._peers.values():
                if peer.heard_at and monotonic() - peer.heard_at > SILENCE_SECONDS:
                    self._count_open(peer, {})
            await asyncio.sleep(BEAT_SECONDS)

    def _count_open(self, peer: _Peer, streams: dict[str, int]) -> None:
        for key in peer.open.keys() | streams.keys():
            self._accounts[key].open_elsewhere += streams.get(key, 0) - peer.open.get(key, 0)
        peer.open = streams
