"""Makes a large collection from a small one, without the minutes that embedding it would take."""

import random

import numpy as np

from serve_app.knowledge.documents import Document, Passage
from serve_app.knowledge.rows import Cut, rows_of
from serve_app.knowledge.store import Store

_BATCH = 5000


async def fill(store: Store, name: str, source: str, size: int) -> None:
    """Each passage takes its title and first sentence from one of `source`, and a vector near."""
    small = await store.find("default", source)
    assert small
    models = (await small.read(["title", "text", "vector"])).to_pylist()
    chance, noise = random.Random(0), np.random.default_rng(0)
    bodies = [each["text"].split("\n", 1)[-1].split(". ") for each in models]
    sentences = [sentence for body in bodies for sentence in body]
    vectors = np.array([each["vector"] for each in models], np.float32)
    for start in range(0, size, _BATCH):
        picks = chance.choices(range(len(models)), k=min(_BATCH, size - start))
        cuts = []
        for number, pick in enumerate(picks, start):
            title = models[pick]["title"]
            body = ". ".join([bodies[pick][0], *chance.choices(sentences, k=3)])
            cuts.append(Cut(Document(str(number), title, ()), "", [Passage(title, body)]))
        near = vectors[picks] + noise.normal(0, vectors.std(), (len(picks), vectors.shape[1]))
        near /= np.linalg.norm(near, axis=1, keepdims=True)
        collection = await store.find_or_create("default", name, vectors.shape[1])
        await collection.add(rows_of(cuts, near.astype(np.float32), {}))
