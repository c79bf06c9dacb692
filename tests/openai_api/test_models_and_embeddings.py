from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import openai
import pytest

EMBEDDER = "local:Xenova/all-MiniLM-L6-v2"


def test_every_listed_model_can_be_fetched(client):
    names = [model.id for model in client.models.list()]
    chat = ["openai:mock", "flaky", "agent", "document-rag/kiln", "graph-rag/kiln", "agent/kiln"]
    assert names == [*chat, EMBEDDER]
    assert [client.models.retrieve(name).id for name in names] == names


@pytest.mark.parametrize("name", ["gpt-4o", "document-rag/", "graph-rag/nothing", "agent/kilm"])
def test_an_unknown_model_is_not_found(client, create, name):
    with pytest.raises(openai.NotFoundError) as refused:
        client.models.retrieve(name)
    assert refused.value.code == "model_not_found"
    with pytest.raises(openai.NotFoundError):
        create(model=name, stream=True)


@pytest.mark.parametrize("collection", ["two\nlines\n", "a/b ?#%2F\r\té"])
def test_a_collection_of_any_name_is_a_model(client, create, collection):
    api = str(client.base_url.join("/api/v1/"))
    query = urlencode({"collection": collection})
    urlopen(f"{api}documents?filename=a.txt&{query}", b"Otters eat fish.").close()
    try:
        name = f"agent/{collection}"
        assert client.models.retrieve(name).id == create(model=name).model == name
    finally:
        urlopen(Request(f"{api}collections?{query}", method="DELETE")).close()


def test_a_chat_with_the_embedding_model_is_told_what_it_is(create):
    with pytest.raises(openai.NotFoundError, match=r"cannot chat.*openai:mock"):
        create(model=EMBEDDER)


def test_embeddings_keep_their_order_in_both_encodings(client):
    texts = ["a dog", "income tax", "a puppy"]
    # The SDK's own check takes no base64, which is what it asks for by default.
    lenient = openai.OpenAI(base_url=client.base_url, api_key="any")
    with lenient:
        packed = lenient.embeddings.create(model=EMBEDDER, input=texts)
    plain = client.embeddings.create(model=EMBEDDER, input=texts, encoding_format="float")
    dog, tax, puppy = vectors = np.array([each.embedding for each in packed.data])
    assert np.allclose(vectors, [each.embedding for each in plain.data], atol=1e-5)
    assert [each.index for each in plain.data] == [0, 1, 2]
    assert dog @ puppy > dog @ tax + 0.3
    one = client.embeddings.create(
        model="Xenova/all-MiniLM-L6-v2", input="a dog", dimensions=384, encoding_format="float"
    )
    assert dog @ one.data[0].embedding > 0.99


@pytest.mark.parametrize(
    ("param", "fields", "status"),
    [
        ("model", {"model": "text-embedding-3-small"}, 404),
        ("dimensions", {"dimensions": 100}, 400),
        ("input", {"input": [[1, 2]]}, 400),
        ("input", {"input": []}, 400),
        ("input", {"input": ["a"] * 2049}, 400),
        ("input[0]", {"input": ""}, 400),
    ],
)
def test_embeddings_are_refused_by_name(client, param, fields, status):
    with pytest.raises(openai.APIStatusError) as refused:
        client.embeddings.create(**{"model": EMBEDDER, "input": "a"} | fields)
    assert (refused.value.param, refused.value.status_code) == (param, status)
