"""What must hold on a disk that fills up: `python -m tests.faults.small_disk CHECK FOLDER`."""

import asyncio
import errno
import os
import random
import shutil
import sys
from pathlib import Path

import pytest

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.knowledge import library, loading, requests, writing
from serve_app.knowledge.kept import backlog
from serve_app.knowledge.local_embedder import LocalEmbedder
from serve_app.knowledge.rdf.terms import Quad
from serve_app.knowledge.retrieval import open_retriever
from serve_app.requests import Caller, DeleteRequest, IngestRequest, ListRequest
from serve_app.service import collect
from serve_app.stored.store import Store, read_snapshot
from tests.support.searching import passages_for
from tests.support.wire import until

PAGE = 4096
FULL = "the disk that holds the server's data is full"


class Disk:
    def __init__(self, folder):
        self.config = Config.checked({"data": f"{folder}/data"})
        self._filler = Path(folder, "filler")

    def fill(self, but_for=0):
        with self._filler.open("ab", buffering=0) as file, pytest.raises(OSError) as caught:
            while True:
                file.write(bytes(2**16))
        assert caught.value.errno == errno.ENOSPC
        os.truncate(self._filler, self._filler.stat().st_size - but_for)

    def make_room(self):
        self._filler.unlink()

    def free(self):
        return shutil.disk_usage(self._filler.parent).free

    def jobs(self):
        return list(Path(self.config.data).glob("*/*/library/backlog/*"))


async def ask(service, request):
    return (await collect(service(request, Caller()))).value


async def refused(write):
    """Says whether it was. The only cause allowed is the full disk."""
    try:
        await write
    except HeadwaterError as error:
        assert (error.code, error.retryable, FULL in error.message) == ("unavailable", True, True)
        return True
    return False


def ingest(name, word, parts=3, collection="default"):
    noise = random.Random(word).randbytes
    content = "".join(f"## Part\n{word} {noise(8).hex()}\n" for _ in range(parts))
    return IngestRequest(document_id=name, filename="a.md", content=content, collection=collection)


def load(name):
    return requests.LoadRequest(id=name, content=b"loaded", details={"kind": "text/plain"})


async def words(disk, collection="default"):
    """What a search that starts afresh finds of each document."""
    async with open_retriever(disk.config) as retriever:
        found = await passages_for(retriever, "part", collection)
    by_document = {}
    for passage in found:
        word = passage.text.splitlines()[-1].split()[0]
        by_document.setdefault(passage.document_id, []).append(word)
    return by_document


async def documents(disk):
    async with library.open_service(disk.config, None) as service:
        await ask(service, ingest("kept", "old"))
        await ask(service, ingest("any", "old", collection="spare"))
        writes = [
            ingest("new", "new"),
            ingest("kept", "new"),
            ingest("new", "new", collection="another"),
            load("loaded"),
            requests.AddTriplesRequest(collection="graph", quads=[Quad("<a:s>", "<a:p>", '"o"')]),
            requests.KeepFileRequest(id="file", content=b"x"),
            requests.BeginUploadRequest(id="file", total_size=1),
            requests.AddToCoreRequest(id="core", quads=[Quad("<a:s>", "<a:p>", '"o"')]),
            DeleteRequest(collection="default", document_id="kept"),
        ]
        disk.fill()
        for write in writes:
            assert await refused(ask(service, write)), write
        assert await words(disk) == {"kept": ["old"] * 3}
    async with library.open_service(disk.config, None) as service:  # it starts on a full disk
        assert len((await ask(service, ListRequest(collection="default")))["documents"]) == 1
        await ask(service, DeleteRequest(collection="spare", document_id=None))
        assert disk.free()
        disk.make_room()
        for write in writes:
            await ask(service, write)
        assert await words(disk) == {"new": ["new"] * 3, "loaded": ["loaded"]}
        assert await words(disk, "another") == {"new": ["new"] * 3}


async def each_step_of_a_write(disk):
    """With a page more each time, the room runs out in each of a commit's files in turn."""
    async with library.open_service(disk.config, None) as service:
        await ask(service, ingest("a", "first"))
        for name in ("default", "new"):
            before = await words(disk)
            for pages in range(100):
                disk.fill(but_for=pages * PAGE)
                was_refused = await refused(ask(service, ingest("a", name, 4, collection=name)))
                disk.make_room()
                if not was_refused:
                    break
                assert await words(disk) == before
            assert pages > 2
            assert await words(disk, name) == {"a": [name] * 4}


async def room_is_given_back(disk):
    """Neither a refused write nor a compaction that keeps failing eats what room is left."""
    writing.COMPACTION_SECONDS = 3600
    async with library.open_service(disk.config, None) as service:
        for name in "abcd":
            await ask(service, ingest(name, name, 40))
        disk.fill(but_for=25 * PAGE)
        room = disk.free()
        assert await refused(ask(service, ingest("large", "large", 100)))
        await until(lambda: disk.free() == room)
    writing.COMPACTION_SECONDS = 0.05
    async with library.open_service(disk.config, None) as service:
        await asyncio.sleep(2)
        await until(lambda: disk.free() == room)
        await ask(service, ingest("small", "small", 1))
        assert await words(disk) == {name: [name] * 40 for name in "abcd"} | {"small": ["small"]}


async def accepted_loads(disk):
    """The disk fills after a load was acknowledged, and before it is stored."""
    loading.PATIENCE_SECONDS, backlog.FIRST_RETRY_SECONDS = 0, 0.05
    go_on, tries, embed = asyncio.Event(), [], LocalEmbedder.embed

    async def held(self, texts):
        await go_on.wait()
        tries.append(texts)
        return await embed(self, texts)

    LocalEmbedder.embed = held
    async with library.open_service(disk.config, None) as service:
        await ask(service, load("a"))
        disk.fill()
        go_on.set()
        await until(lambda: len(tries) > 2, 60)
        assert disk.jobs()
        disk.make_room()
        await until(lambda: not disk.jobs(), 60)
        assert await words(disk) == {"a": ["loaded"]}


async def config(disk):
    store = Store(disk.config.data)

    def put(value):
        return store.change("default", lambda _: {("t", "k"): value})

    await put("old")
    for room in (0, PAGE):
        disk.fill(but_for=room)
        assert await refused(put("new" * PAGE))
        assert disk.free() == room
        assert (await store.fresh("default")).of("t") == {"k": "old"}
        assert read_snapshot(disk.config.data, "default", None).of("t") == {"k": "old"}
    disk.make_room()
    assert (await put("new")).of("t") == {"k": "new"}


CHECKS = {
    check.__name__: check
    for check in (documents, each_step_of_a_write, room_is_given_back, accepted_loads, config)
}

if __name__ == "__main__":
    asyncio.run(CHECKS[sys.argv[1]](Disk(sys.argv[2])))
