import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from serve_app.errors import HeadwaterError, SetupError
from serve_app.knowledge.embedding import fetch, open_embedder
from serve_app.knowledge.settings import EmbeddingConfig


class Endpoint:
    """Gives the replies that are queued, then vectors that hold each text's length, backwards."""

    def __init__(self):
        self.bodies, self.keys, self.queued = [], [], []

    async def answer(self, request):
        assert request.path == "/v1/embeddings"
        self.bodies.append(await request.json())
        self.keys.append(request.headers.get("authorization"))
        if self.queued:
            return self.queued.pop(0)
        texts = self.bodies[-1]["input"]
        rows = [{"index": at, "embedding": [len(text), 1]} for at, text in enumerate(texts)]
        return web.json_response({"data": rows[::-1]})

    def open(self, **settings):
        return open_embedder(EmbeddingConfig(**{"id": "openai:m", "base_url": self.url} | settings))


@pytest.fixture
async def endpoint(monkeypatch):
    monkeypatch.setattr("serve_app.knowledge.remote_embedder.FIRST_BACKOFF_SECONDS", 0.001)
    endpoint = Endpoint()
    async with RawTestServer(endpoint.answer) as server:
        endpoint.url = str(server.make_url("/v1"))
        yield endpoint


async def test_vectors_come_in_order_and_of_length_one(endpoint):
    async with endpoint.open(batch_size=4) as embedder:
        assert not endpoint.bodies
        vectors = await embedder.embed(["x" * length for length in range(1, 11)])
        assert await embedder.dimensions() == 2
    assert sorted(len(body["input"]) for body in endpoint.bodies) == [2, 4, 4]
    np.testing.assert_allclose(vectors[:, 0] / vectors[:, 1], range(1, 11), rtol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)


async def test_requests_keep_within_the_limits_of_the_api(endpoint):
    async with endpoint.open(id="openai:text-embedding-3-small", batch_size=2048) as embedder:
        assert embedder.fits("7" * 8000)
        await embedder.embed(["7" * 8000] * 50)
    assert max(len("".join(body["input"])) for body in endpoint.bodies) <= 300_000


async def test_prefixes_are_sent_and_a_long_question_is_cut(endpoint):
    async with endpoint.open(window=40, query_prefix="Q:", passage_prefix="P:") as embedder:
        assert embedder.fits("7" * 34)
        assert not embedder.fits("7" * 35)
        await embedder.embed(["a"])
        await embedder.embed_queries(["7" * 999])
    assert [body["input"] for body in endpoint.bodies] == [["P:a"], ["Q:" + "7" * 34]]


async def test_the_openai_key_goes_to_the_usual_address_alone(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    monkeypatch.setenv("OWN_KEY", "own")

    async def key_sent(**settings):
        async with endpoint.open(**settings) as embedder:
            await embedder.dimensions()
        return endpoint.keys[-1]

    assert await key_sent() is None
    assert await key_sent(api_key_variable="OWN_KEY") == "Bearer own"
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    assert await key_sent(base_url=None) == "Bearer usual"


def test_a_missing_key_is_found_before_the_start():
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        fetch(EmbeddingConfig(id="openai:text-embedding-3-small"))


async def test_passing_failures_are_retried_as_often_as_is_set(endpoint):
    async with endpoint.open(retries=2) as embedder:
        endpoint.queued = [web.Response(status=status) for status in (429, 503)]
        assert len(await embedder.embed(["a"])) == 1
        endpoint.queued = [web.Response(status=500) for _ in range(3)]
        with pytest.raises(HeadwaterError, match=r"openai:m: .*500") as caught:
            await embedder.embed(["a"])
    assert caught.value.retryable


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 401, "text": '{"error": {"message": "bad sk-secret"}}'}, r"bad \[key\]"),
        ({"status": 429, "headers": {"retry-after": "3600"}}, "429"),
        ({"status": 307, "headers": {"location": "/v1/embeddings"}}, "307"),
        ({"text": "<html>"}, "no embeddings"),
        ({"text": '{"data": []}'}, "one vector for each text"),
        ({"text": '{"data": [{"embedding": [0, 0]}]}'}, "empty vector"),
        ({"text": '{"data": [{"embedding": [1, 2, 3]}]}'}, "no longer have 2"),
    ],
)
async def test_a_bad_reply_is_an_error_at_once(endpoint, monkeypatch, reply, cause):
    monkeypatch.setenv("OWN_KEY", "sk-secret")
    async with endpoint.open(api_key_variable="OWN_KEY") as embedder:
        await embedder.dimensions()
        endpoint.queued = [web.Response(**reply)]
        with pytest.raises(HeadwaterError, match=cause):
            await embedder.embed(["a"])
