from functools import partial

import pytest

from serve_app.knowledge.embedding import open_embedder
from serve_app.knowledge.retrieval import open_retriever
from serve_app.knowledge.settings import EmbeddingConfig
from serve_app.knowledge.store import Store
from serve_app.requests import Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.support.searching import passages_for


@pytest.fixture
async def embedder():
    async with open_embedder(EmbeddingConfig()) as embedder:
        yield embedder


@pytest.fixture
async def library(config):
    async with in_process(config, "library") as services:
        yield services["library"]


@pytest.fixture
def ingest(library):
    async def ingest(name, content, collection="default", workspace="default", graph="fast"):
        request = IngestRequest(
            document_id=name, filename=name, content=content, collection=collection, graph=graph
        )
        reply = await collect(library(request, Caller(workspace=workspace)))
        [outcome] = reply.value["documents"]
        return outcome

    return ingest


@pytest.fixture
async def search(config):
    async with open_retriever(config) as retriever:
        yield partial(passages_for, retriever)


@pytest.fixture
def stored(config):
    """The rows of the default collection, in reading order."""

    async def stored(*columns):
        order = ["document_id", "position"]
        collection = await Store(config).find("default", "default")
        rows = await collection.read(list(dict.fromkeys([*order, *columns])))
        return rows.sort_by([(name, "ascending") for name in order]).select(columns).to_pylist()

    return stored
