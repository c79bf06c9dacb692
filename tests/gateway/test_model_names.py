import pytest

from serve_app.observability.watch import Watcher
from serve_app.quota.meter import Meter
from serve_app.requests import Caller, LlmRequest
from tests.support.provider import answer


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("text-completion", {"prompt": "Hi"}),
        ("prompt", {"id": "question", "variables": {"question": "Hi"}}),
        ("document-rag", {"query": "Otters?"}),
        ("agent", {"question": "Hi"}),
    ],
)
async def test_every_service_takes_a_bare_name(server, provider, http, kind, fields):
    provider.play(answer("Final Answer: fish"))
    api = f"{server.url}/api/v1/"
    if kind == "document-rag":
        (await http.post(api + "documents?filename=a.txt", data="Otters eat fish.")).close()
    async with http.post(api + kind, json=fields | {"model": "mock"}) as reply:
        assert (reply.status, "fish" in await reply.text()) == (200, True)


async def test_a_bare_name_is_counted_as_its_model(config):
    request, meter = LlmRequest(prompt="Hi", model="mock"), Meter(config)
    assert meter._model_for("llm", request) == "mock"
    await meter.aclose()
    watch = Watcher("llm", config)(request, Caller())
    watch._tally.open -= 1
    assert watch._model == "openai:mock"
