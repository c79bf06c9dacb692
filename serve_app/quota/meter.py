"""Holds each key to its limits, and counts what it uses."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from functools import cached_property, partial
from typing import Any

from serve_app.access.identity import Identity, admitted
from serve_app.config import SERVICES, Config
from serve_app.errors import HeadwaterError
from serve_app.events import Ending, Reasoning, Spent, Text, Thought
from serve_app.gateway.routing import Endpoint
from serve_app.quota.accounts import Account
from serve_app.quota.bill import Bill, tokens_in
from serve_app.quota.lag import LoopLag
from serve_app.quota.overload import Gate
from serve_app.quota.report import usage_route
from serve_app.quota.usage import Counts, Heading, Usage, this_month
from serve_app.requests import Caller, ModelRequest, Request
from serve_app.service import Service, Stream
from serve_app.wiring import Services


class Meter:
    def __init__(self, config: Config, lag_of: Callable[[str], float] = lambda _: 0.0) -> None:
        """`lag_of` gives the lag of a service's replicas, and of those behind them."""
        self._config, self._lag_of = config, lag_of
        self.accounts: defaultdict[str, Account] = defaultdict(Account)
        self._usage = Usage(config.data)
        # The library yields to streams by itself, and an import must not be refused halfway.
        self._gates = {
            name: Gate(name, config.limits.overload, partial(self._lag, name))
            for name in SERVICES
            if name != "library"
        }

    def admit(self) -> None:
        """For each request or socket call, before its body is read. Raises HeadwaterError."""
        if account := self._account_of(admitted.get()):
            account.take_request()

    def around(self, services: Services) -> Services:
        return {name: partial(self._call, name, service) for name, service in services.items()}

    def routes(self) -> list[Endpoint]:
        return [usage_route(self._config, self._usage)]

    async def aclose(self) -> None:
        for gate in self._gates.values():
            gate.close()
        await self._usage.aclose()

    def _call(self, name: str, service: Service[Any], request: Request, caller: Caller) -> Stream:
        start = partial(service, request, caller)
        if isinstance(request, ModelRequest) or getattr(request, "graph", None) == "llm":
            return self._billed(name, request, admitted.get(), start)
        return _gated(self._gates[name], start) if name in self._gates else start()

    async def _billed(
        self, name: str, request: Request, identity: Identity, start: Callable[[], Stream]
    ) -> Stream:
        """One generator does it all, because every further layer would cost each token."""
        account, gate = self._account_of(identity), self._gates.get(name)
        bill = Bill(request, self._model_for(name, request))
        try:
            account = await _opened(account, gate)
        except HeadwaterError as refusal:
            yield refusal.event
            return
        bucket, streamed, ending = account.tokens, 0, None
        bucket.spend(bill.tokens)
        try:
            async with aclosing(start()) as events:
                async for event in events:
                    if type(event) is Text or type(event) is Reasoning or type(event) is Thought:
                        streamed += (tokens := tokens_in(event.text))
                        bucket.spent += tokens
                    else:
                        bill.out_tokens += streamed
                        streamed, before = 0, bill.tokens
                        bill.note(event)
                        bucket.spend(bill.tokens - before)
                        if isinstance(event, Ending):
                            ending = event
                            break
                        if isinstance(event, Spent):
                            continue
                    yield event
        finally:
            account.open -= 1
            if gate:
                gate.leave()
            bucket.level()  # or these tokens would seem to be spent when the key next calls
            bill.out_tokens += streamed
            self._book(identity, bill, cancelled=ending is None)
        # Only now, so that a caller who asks again at once finds this stream closed and counted.
        if ending:
            yield ending

    def _book(self, identity: Identity, bill: Bill, cancelled: bool) -> None:
        if bill.model:
            self._usage.add(
                Heading(
                    this_month(), identity.workspace, identity.key_id, identity.name, bill.model
                ),
                Counts(
                    1, int(cancelled), bill.in_tokens, bill.out_tokens, bill.tokens * bill.estimated
                ),
            )

    def _account_of(self, identity: Identity) -> Account | None:
        """The operator has no limits."""
        if identity.allowance is None:
            return None
        account = self.accounts[identity.allowance]
        account.hold_to(identity.limits, self._config.limits)
        return account

    def _model_for(self, service: str, request: Request) -> str | None:
        """A name that is not in the config gets no row, or callers could add rows at will."""
        config = self._config
        asked = getattr(request, "model", None) or config.service_models.get(service, config.model)
        return config.models[key].name if (key := config.model_key(asked)) else None

    @cached_property
    def _own_lag(self) -> LoopLag:
        return LoopLag()

    def _lag(self, service: str) -> float:
        """A service that has handed a stream over to `llm` no longer tells of its lag."""
        return max(self._own_lag.seconds, self._lag_of(service), self._lag_of("llm"))


async def _opened(account: Account | None, gate: Gate | None) -> Account:
    """The operator's streams are counted in an account that nobody reads."""
    if account:
        account.check_stream()
    account = account or Account()
    account.open += 1
    try:
        if gate:
            await gate.enter()
    except BaseException:
        account.open -= 1
        raise
    return account


async def _gated(gate: Gate, start: Callable[[], Stream]) -> Stream:
    try:
        await gate.enter()
    except HeadwaterError as refusal:
        yield refusal.event
        return
    try:
        async with aclosing(start()) as events:
            async for event in events:
                yield event
    finally:
        gate.leave()
