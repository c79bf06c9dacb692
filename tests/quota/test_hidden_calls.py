"""Model calls whose tokens the caller never sees as a stream."""

import json

import pytest

from serve_app.knowledge.requests import LoadRequest
from serve_app.quota.bill import Bill
from serve_app.requests import Caller
from serve_app.wiring import in_process
from tests.quota.support import fetch, new_key, usage
from tests.support.provider import answer

TRIPLES = {
    "relationships": [
        {"subject": "Wend", "predicate": "rises on", "object": "Harter Fell", "object-entity": True}
    ]
}


@pytest.mark.integration
async def test_every_kind_of_call_is_booked_as_the_provider_counts_it(start, config, provider):
    key = new_key(config.data, role="write")
    url = start("library", "agent").url

    async def booked(path, status=200, **body):
        before = sum(row["out_tokens"] for row in await usage(url, key))
        calls = len(provider.calls)
        assert (await fetch("POST", f"{url}/api/v1/{path}", key, **body))[0] == status
        [row] = await usage(url, key)
        assert not row["estimated_tokens"]
        assert row["out_tokens"] - before == 7 * (len(provider.calls) - calls)
        return len(provider.calls) - calls

    provider.play(answer(json.dumps(TRIPLES)))
    two = "# One\n\nThe Wend rises on Harter Fell.\n\n# Two\n\n" + "It turns a mill. " * 80
    assert await booked("documents?filename=a.md&graph=llm", data=two) > 1
    template = {"id": "extract-triples", "variables": {"text": "a"}}
    assert await booked("prompt", json=template) == 1
    provider.play(answer("Not JSON"))
    assert await booked("prompt", 502, json=template) == 1
    assert await booked("documents?filename=b.md&graph=llm", 502, data="A mill.") == 1
    assert await booked("document-rag", json={"query": "Where?"}) == 1
    assert await booked("graph-rag", json={"query": "Where?"}) == 1
    assert await booked("agent", json={"question": "Where?"}) == 1
    assert await booked("search", json={"query": "Where?"}) == 0


async def test_extraction_in_the_background_is_booked_when_it_is_accepted(config, provider):
    provider.play(answer(json.dumps(TRIPLES)))
    load = LoadRequest(id="a", graph="llm", content=b"word" * 200, details={"kind": "text/plain"})
    bill = Bill(load, "mock")
    async with in_process(config, "library") as services:
        async for event in services["library"](load, Caller()):
            bill.note(event)
    assert (bill.in_tokens, bill.out_tokens, bill.estimated) == (400, 200, True)
