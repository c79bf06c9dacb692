import asyncio
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.errors import HeadwaterError
from serve_app.quota import accounts, exchange
from serve_app.quota.accounts import Account, Bucket
from serve_app.quota.exchange import Exchange, PeerGoneError
from serve_app.quota.settings import KeyLimits, LimitsConfig
from tests.support.wire import until


@given(st.integers(1, 500), st.lists(st.floats(0, 5), max_size=200))
def test_a_bucket_admits_a_minutes_worth_and_its_rate_and_says_how_long_to_wait(limit, gaps):
    with pytest.MonkeyPatch.context() as patch:
        now = 0.0
        patch.setattr(accounts, "monotonic", lambda: now)
        bucket = Bucket()
        bucket.per_minute = limit
        for taken, gap in enumerate(gaps):
            now += gap
            if wait := bucket.wait():
                assert taken >= limit
                now += wait + 1e-6
                assert not bucket.wait()
            bucket.spend(1)
            assert taken + 1 <= limit + limit * now / 60 + 1e-6


class Gateways:
    """Exchanges in one loop. The clock of their buckets stands still."""

    def __init__(self):
        self.exchanges, self.accounts, self.cut_off, self.lose_replies = {}, {}, set(), False

    def start(self, name):
        self.accounts[name] = defaultdict(Account)
        started = Exchange(name, self.accounts[name], self.send)
        for other in self.exchanges:
            started.meet(other)
        self.exchanges[name] = started
        account = self.accounts[name]["key"]
        account.hold_to(KeyLimits(requests_per_minute=10, open_streams=3), LimitsConfig())
        return account

    async def send(self, name, news):
        if name not in self.exchanges:
            raise PeerGoneError
        if news.sender in self.cut_off:
            return False
        self.exchanges[name].receive(news)
        return not self.lose_replies

    async def kill(self, name):
        await self.exchanges.pop(name).aclose()


@pytest.fixture
async def gateways(monkeypatch):
    monkeypatch.setattr(accounts, "monotonic", lambda: 0.0)
    monkeypatch.setattr(exchange, "NEWS_SECONDS", 0.001)
    monkeypatch.setattr(exchange, "BEAT_SECONDS", 0.005)
    yield (gateways := Gateways())
    for name in list(gateways.exchanges):
        await gateways.kill(name)


async def test_a_lone_gateway_runs_nothing(gateways):
    before = asyncio.all_tasks()
    gateways.start("a").take_request()
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("lose_replies", [False, True])
async def test_each_request_counts_once_everywhere(gateways, lose_replies):
    all_three = [gateways.start(name) for name in "abc"]
    await asyncio.sleep(0.02)
    gateways.lose_replies = lose_replies
    for n in range(1, 11):
        all_three[n % 3].take_request()
        await until(lambda n=n: {each.requests.level() for each in all_three} == {n})
    for account in all_three:
        with pytest.raises(HeadwaterError, match="requests a minute"):
            account.take_request()


async def test_a_dead_gateways_streams_are_freed_and_its_successor_learns_the_debt(gateways):
    a, b = gateways.start("a"), gateways.start("b")
    a.open, b.open = 2, 1
    a.tokens.spend(700)
    await until(lambda: b.open_elsewhere == 2)
    with pytest.raises(HeadwaterError, match="open streams"):
        b.check_stream()
    await gateways.kill("a")
    await until(lambda: not b.open_elsewhere)
    c = gateways.start("c")
    await until(lambda: c.open_elsewhere == 1)
    assert c.tokens.level() == b.tokens.level() == 700


async def test_a_silent_gateways_streams_count_again_when_it_is_back(gateways, monkeypatch):
    monkeypatch.setattr(exchange, "SILENCE_SECONDS", 0.03)
    a, b = gateways.start("a"), gateways.start("b")
    a.open = 2
    await until(lambda: b.open_elsewhere == 2)
    gateways.cut_off.add("a")
    a.tokens.spend(50)
    await until(lambda: not b.open_elsewhere)
    gateways.cut_off.clear()
    await until(lambda: (b.open_elsewhere, b.tokens.level()) == (2, 50))
