"""A server that writes until it is killed: `python -m tests.faults.victim DATA ROUND`.

Before each change it prints `begin KIND KEY EDITION`, and once that is acknowledged the same with
`done`. The edition of what is deleted is 0.
"""

import asyncio
import itertools
import os
import random
import sys
from contextlib import contextmanager
from datetime import timedelta

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.knowledge import collection, library, loading, writing
from serve_app.knowledge.requests import LoadRequest
from serve_app.requests import Caller, DeleteRequest, IngestRequest
from serve_app.service import collect
from serve_app.stored.store import Store

KINDS = ("add", "replace", "load", "delete", "drop", "compact", "config")
CONFIG_PARTS = "abc"


def passages_of(edition):
    """Editions differ in length, so that a mixture of two shows."""
    return [f"edition {edition} part {part}" for part in range(edition % 5 + 2)]


def content_of(edition):
    return "".join(f"## Part\n{text}\n" for text in passages_of(edition))


def setting_of(edition):
    return f"{edition} " * 2000


@contextmanager
def announced(*change):
    def say(word):
        os.write(1, " ".join(map(str, (word, *change))).encode() + b"\n")

    say("begin")
    yield
    say("done")


async def change(service, kind, key, edition):
    name, _, document_id = key.partition("/")
    where, content = {"collection": name}, content_of(edition)
    if kind in ("delete", "drop"):
        target = document_id if kind == "delete" else None
        request, edition = DeleteRequest(document_id=target, **where), 0
    elif kind == "load":
        details = {"kind": "text/markdown"}
        request = LoadRequest(id=document_id, content=content, details=details, **where)
    else:
        request = IngestRequest(document_id=document_id, filename="a.md", content=content, **where)
    with announced(kind, key, edition):
        try:
            await collect(service(request, Caller()))
        except HeadwaterError as error:
            if edition or error.code != "not-found":
                raise


async def change_documents(service, lane, editions, chance):
    for edition in editions:
        kind = chance.choice(("add", "replace", "load", "delete"))
        name = f"new-{edition}" if kind == "add" else f"{lane}-{chance.randrange(2)}"
        await change(service, kind, f"default/{name}", edition)


async def make_and_drop_a_collection(service, editions):
    for kind in itertools.cycle(("replace", "replace", "replace", "drop")):
        await change(service, kind, "brief/only", next(editions))


async def change_config(data, lane, editions, chance):
    store = Store(data)
    for edition in editions:
        edition *= chance.random() > 0.2
        value = setting_of(edition) if edition else None
        changes = {(part, lane): value for part in CONFIG_PARTS}
        with announced("config", f"config/{lane}", edition):
            await store.change("default", lambda _, changes=changes: changes)
        await asyncio.sleep(0.02)


async def main(data, number):
    # Upkeep that takes minutes in a real server is to happen between two kills.
    writing.WRITES_PER_JOIN, writing.COMPACTION_SECONDS = 5, 0.2
    collection.KEEP_OLD_FILES = timedelta(seconds=5)
    loading.PATIENCE_SECONDS = 0.01
    compact = collection.Collection.compact

    async def announced_compact(*arguments):
        with announced("compact", "-", 0):
            await compact(*arguments)

    collection.Collection.compact = announced_compact
    editions, chance = itertools.count(number * 10**6 + 1), random.Random(number)
    async with library.open_service(Config.checked({"data": data}), None) as service:
        await asyncio.gather(
            *(change_documents(service, lane, editions, chance) for lane in "xyz"),
            *(change_config(data, lane, editions, chance) for lane in "xy"),
            make_and_drop_a_collection(service, editions),
        )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
