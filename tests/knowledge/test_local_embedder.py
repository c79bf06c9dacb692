import asyncio
import json
import threading

import numpy as np
import pytest

from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.knowledge import encoder
from serve_app.knowledge.embedding import fetch, open_embedder
from serve_app.knowledge.embedding_files import Usage, usage_of
from serve_app.knowledge.encoder import Encoder
from serve_app.knowledge.settings import EmbeddingConfig

TEXTS = ["A cat", "Taxes rose again this year, by a tenth\ud83d", "", "A kitten", "kiln " * 999]


def folder_with(path, **files):
    for name, content in ({"config": {}, "tokenizer": {}} | files).items():
        file = path / f"{name.replace('pooling', '1_Pooling/config')}.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content))
    return path


async def test_a_text_has_the_same_vector_in_any_company(embedder):
    together = await embedder.embed(TEXTS)
    alone = np.concatenate([await embedder.embed_queries([text]) for text in TEXTS])
    assert together.shape == (len(TEXTS), await embedder.dimensions()) == (5, 384)
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    assert together[0] @ together[3] > 0.7 > 0.2 > together[0] @ together[1]
    assert (await embedder.embed([])).shape == (0, 384)


async def test_quick_vectors_are_near_the_exact_ones_and_the_same_in_any_company(embedder):
    async with open_embedder(EmbeddingConfig(), quick=True) as quick:
        together = await quick.embed_queries(TEXTS[:4])
        alone = np.concatenate([await quick.embed_queries([text]) for text in TEXTS[:4]])
    cosines = (together * await embedder.embed(TEXTS[:4])).sum(axis=1)
    assert 0.98 < cosines.min() <= cosines.max() < 0.99999
    assert (together * alone).sum(axis=1).min() > 0.999


@pytest.mark.integration
@pytest.mark.parametrize("fault", ["it strays", "no cache"])
def test_a_model_without_a_quick_copy_is_run_as_it_is(tmp_path, monkeypatch, fault):
    folder = fetch(EmbeddingConfig())
    monkeypatch.setattr(encoder.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    if fault == "it strays":
        monkeypatch.setattr(encoder, "_LEAST_COSINE", 0.99999)
    else:
        (tmp_path / "cache").touch()
    quick, exact = encoder.load.__wrapped__(folder, True), encoder.load(folder, False)
    np.testing.assert_array_equal(*(each.encode(["cat"], 32, "mean") for each in (quick, exact)))


async def test_what_fits_is_read_to_its_last_word(embedder):
    start = "word " * 253
    assert embedder.fits(f"{start}cat")
    assert not embedder.fits(f"{start}word cat")
    cat, dog = await embedder.embed([f"{start}cat", f"{start}dog"])
    assert not np.allclose(cat, dog, atol=1e-4)


async def test_prefixes_and_pooling_are_applied(embedder):
    config = EmbeddingConfig(query_prefix="query: ", passage_prefix="passage: ")
    async with open_embedder(config) as prefixed:
        found = [*await prefixed.embed_queries(["cat"]), *await prefixed.embed(["cat"])]
        assert not prefixed.fits("word " * 254)
    expected = await embedder.embed(["query: cat", "passage: cat", "cat"])
    np.testing.assert_allclose(found, expected[:2], atol=1e-5)
    async with open_embedder(EmbeddingConfig(pooling="cls")) as by_first_token:
        assert (await by_first_token.embed(["cat"]))[0] @ expected[2] < 0.9


async def test_questions_pass_an_ingest_and_a_cancelled_ingest_stops(embedder, monkeypatch):
    encode, release, passages = Encoder.encode, threading.Event(), []

    def held(self, texts, *how):
        if texts != ["question"]:
            passages.extend(texts)
            release.wait(30)
        return encode(self, texts, *how)

    monkeypatch.setattr(Encoder, "encode", held)
    ingest = asyncio.create_task(embedder.embed(["passage " * 99] * 999))
    await asyncio.sleep(0)
    await asyncio.wait_for(embedder.embed_queries(["question"]), 20)
    ingest.cancel()
    await asyncio.wait([ingest])
    release.set()
    await embedder.embed(["after"])
    assert len(passages) < 500


def test_usage_is_read_from_the_model_unless_the_config_states_it(tmp_path):
    folder = folder_with(
        tmp_path,
        pooling={"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
        sentence_bert_config={"max_seq_length": 128},
        config_sentence_transformers={"prompts": {"query": "q: ", "document": "d: "}},
    )
    assert usage_of(folder, EmbeddingConfig()) == Usage(128, "cls", "q: ", "d: ")
    config = EmbeddingConfig(window=512, pooling="mean", query_prefix="", passage_prefix="p")
    assert usage_of(folder, config) == Usage(512, "mean", "", "p")
    with pytest.raises(SetupError, match="512 tokens at most"):
        usage_of(folder, EmbeddingConfig(window=513))


BERT = {"model_type": "bert", "hidden_act": "gelu"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config": {"model_type": "mpnet"}}, "no onnx/model.onnx"),
        ({"modules": [{"type": "sentence_transformers.models.Dense"}]}, "Dense step"),
        ({"pooling": {"pooling_mode_max_tokens": True}}, "pools by max_tokens"),
        ({}, "SafetensorError"),
    ],
)
async def test_a_model_that_cannot_be_run_rightly_is_refused(tmp_path, files, cause):
    (folder_with(tmp_path, **{"config": BERT} | files) / "model.safetensors").touch()
    with pytest.raises(SetupError, match=cause):
        async with open_embedder(EmbeddingConfig(id=f"local:{tmp_path}")):
            pass


def test_a_folder_may_be_the_model():
    folder = fetch(EmbeddingConfig())
    assert fetch(EmbeddingConfig(id=f"local:{folder}")) == folder


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"id": "ollama:x"}, "local:NAME or openai:NAME"), ({"base_url": "x"}, "only for openai:")],
)
def test_settings_that_would_do_nothing_are_refused(settings, cause):
    with pytest.raises(SetupError, match=cause):
        Config.checked({"embedding": settings})


def test_the_identity_changes_with_the_vectors_of_passages():
    plain = EmbeddingConfig()
    assert plain.identity == plain.id == EmbeddingConfig(query_prefix="q", window=99).identity
    others = [EmbeddingConfig(passage_prefix="p"), EmbeddingConfig(pooling="cls")]
    assert len({config.identity for config in (plain, *others)}) == 3
