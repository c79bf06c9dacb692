from io import BytesIO

import pytest

from tests.support.wire import all_of, over_sse

LINES = '{"id": "a/1", "title": "Otters", "text": "Otters eat fish."}\n'


@pytest.fixture
async def api(server, http):
    async def call(method, path, **options):
        async with http.request(method, f"{server.url}/api/v1/{path}", **options) as response:
            return response.status, await response.json()

    added = await call("POST", "documents?filename=zoo.jsonl", data=LINES)
    assert added == (200, {"documents": [{"document_id": "a/1", "status": "added", "passages": 1}]})
    return call


async def test_search_gives_the_passages_that_rag_uses(api, server):
    for mode in ("document", "graph"):
        _, found = await api("POST", "search", json={"query": "fish", "mode": mode, "limit": 3})
        [result] = found["results"]
        assert (result["document_id"], result["title"]) == ("a/1", "Otters")

        body = {"question": "fish", "streaming": True, "max-path-length": 0}
        messages = await all_of(over_sse(server.url, f"{mode}-rag", body))
        assert [message["sequence"] for message in messages] == list(range(len(messages)))
        assert messages[0]["progress"] == "searching"
        assert messages[-1]["sources"] == found["results"]
        assert "".join(message["chunk"] for message in messages) == "Hello, world"


async def test_what_is_wrong_is_named_and_deletes_nothing(api):
    for method, path, options, status, cause in [
        ("POST", "search", {"json": {"query": "a", "mode": "magic"}}, 400, "mode"),
        ("POST", "search", {"json": {"query": "a", "workspace": "other"}}, 404, "no documents"),
        ("POST", "documents", {"data": "text"}, 400, "filename"),
        ("POST", "documents?filename=a.txt&graph=slow", {"data": "text"}, 400, "graph"),
        (
            "POST",
            "documents?filename=a.txt",
            {"data": {"file": BytesIO(b"text")}},
            400,
            "not a form",
        ),
        ("DELETE", "documents?id=", {}, 400, "?id="),
        ("DELETE", "collections", {}, 400, "collection"),
    ]:
        refused, reply = await api(method, path, **options)
        assert (refused, cause in reply["error"]["message"]) == (status, True), reply
    assert await api("DELETE", "documents?id=a/1") == (200, {"deleted": 1})
