"""Embedding models other than the default, and a real server for `openai:` ones."""

import numpy as np
import pytest

from serve_app import hub
from serve_app.knowledge.embedding import open_embedder
from serve_app.knowledge.retrieval import open_retriever
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.local import files
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.searching import passages_for

pytestmark = pytest.mark.integration

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
AS_TENSORS = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The cat sleeps.", "Taxes rose again this year, by a tenth.", "A kiln. " * 40]


async def vectors(**settings):
    async with open_embedder(EmbeddingConfig(**settings)) as embedder:
        return await embedder.embed(TEXTS)


async def test_safetensors_give_the_vectors_of_the_published_onnx_export(tmp_path):
    folder = hub.download(AS_TENSORS, ["*.json", "model.safetensors"])
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).symlink_to(folder / name)
    np.testing.assert_allclose(await vectors(id=f"local:{tmp_path}"), await vectors(), atol=1e-5)


async def test_a_question_finds_its_answer_in_another_language(config):
    config = config.model_copy(update={"embedding": EmbeddingConfig(id=f"local:{MULTILINGUAL}")})
    answers = {
        "Where does the cat sleep?": "猫はソファの上で寝ています。",
        "Quand part le train ?": "Поезд отправляется в семь утра.",
        "¿Suben los impuestos?": "Die Steuern steigen nächstes Jahr.",
        "面包怎么烤？": "يُخبز الخبز في الفرن لمدة ساعة.",
    }
    async with in_process(config, "library") as services:
        for number, text in enumerate(answers.values()):
            file = IngestRequest(document_id=text, filename=f"{number}.txt", content=text)
            await collect(services["library"](file, Caller()))
    async with open_retriever(config) as retriever:
        for question, answer in answers.items():
            [best] = await passages_for(retriever, question, limit=1)
            assert best.document_id == answer


async def test_llama_cpp_serves_as_an_openai_endpoint(monkeypatch):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(files.fetch("HuggingFaceTB/SmolLM2-135M-Instruct"))
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, ["secret"]
    params.embedding, params.offline, params.n_ctx, params.verbosity = True, True, 2048, 1
    params.pooling_type = xllamacpp.llama_pooling_type.LLAMA_POOLING_TYPE_MEAN
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.listening_address}/v1")
    together, alone = await vectors(id="openai:any"), await vectors(id="openai:any", batch_size=1)
    assert together.shape == (3, 576)
    assert list((together @ alone.T).argmax(axis=1)) == [0, 1, 2]
