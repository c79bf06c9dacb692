"""How a service tells the gateway of model calls whose events the caller never sees."""

from collections import deque
from collections.abc import Callable
from contextlib import aclosing

from serve_app.events import Spent
from serve_app.quota.bill import CHARACTERS_PER_TOKEN, Bill
from serve_app.requests import Request
from serve_app.service import Stream

Spend = Callable[[Spent], None]


async def with_spending(work: Callable[[Spend], Stream]) -> Stream:
    """The work's events, each after whatever the work has spent since the last."""
    untold: deque[Spent] = deque()
    async with aclosing(work(untold.append)) as events:
        async for event in events:
            while untold:
                yield untold.popleft()
            yield event


async def billed(request: Request, events: Stream, spend: Spend) -> Stream:
    bill = Bill(request, None)
    try:
        async with aclosing(events):
            async for event in events:
                bill.note(event)
                yield event
    finally:
        if bill.tokens:
            spend(bill.spent)


def expected_of_extraction(characters: int) -> Spent:
    """Each passage goes in with instructions as long as itself, and comes out as triples."""
    tokens = characters // CHARACTERS_PER_TOKEN
    return Spent(None, 2 * tokens, tokens, estimated=True)


def paid_already(spent: Spent) -> None:
    """For work in the background, which was booked when it was accepted."""
