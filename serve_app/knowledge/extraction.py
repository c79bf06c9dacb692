"""Has a model find the triples in stored passages. The store itself records which are left."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec
import pyarrow.compute as pc

from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.knowledge.rows import Extracted
from serve_app.knowledge.store import Store
from serve_app.knowledge.tasks import Report, in_parallel
from serve_app.knowledge.writing import Writer
from serve_app.quota.spending import Spend, billed, paid_already
from serve_app.requests import Caller, PromptRequest
from serve_app.service import Service, collect

TEMPLATE = "extract-triples"
SAVE_SECONDS = 2.0
_DOCUMENTS_PER_LOOK_UP = 4096
# Few, so that a document that was deleted meanwhile costs few more calls.
_PASSAGES_PER_READ = 32
# After this many failures in a row, an easy text tells bad passages from a broken model.
_FAILURES_BEFORE_CHECK = 8
_EASY_TEXT = "Paris is the capital of France."


class _Relationship(msgspec.Struct, rename="kebab"):
    subject: str
    predicate: str
    object: str
    object_entity: bool = True


class Extractor:
    """Asks the model. All ingests share its few calls at a time, so that answers go on too."""

    def __init__(self, config: Config, prompt: Service[PromptRequest]) -> None:
        self._prompt = prompt
        self._model = config.service_models.get("library")
        self.at_once = 2 if config.model_named(self._model).provider == "local" else 8
        self._room = asyncio.Semaphore(self.at_once)

    async def triples_in(self, text: str, caller: Caller, spend: Spend) -> Extracted:
        request = PromptRequest(id=TEMPLATE, variables={"text": text}, model=self._model)
        async with self._room:
            reply = await collect(billed(request, self._prompt(request, caller), spend))
        return _triples(reply.value)


def _triples(value: Any) -> Extracted:
    # A template written for TrustGraph gives the list itself.
    listed = value.get("relationships") if isinstance(value, dict) else value
    try:
        relationships = msgspec.convert(listed, list[_Relationship])
    except msgspec.ValidationError as error:
        message = f"the template {TEMPLATE} must give a JSON list of relationships: {error}"
        raise HeadwaterError("provider", message) from None
    distinct = {
        (r.subject.strip(), r.predicate.strip(), r.object.strip()): r.object_entity
        for r in relationships
    }
    return [
        {"s": s, "p": p, "o": o, "o_is_entity": is_entity}
        for (s, p, o), is_entity in distinct.items()
        if s and p and o
    ]


class Extraction:
    """One pass over the passages of some documents that have no triples yet."""

    def __init__(
        self,
        store: Store,
        writer: Writer,
        extractor: Extractor,
        caller: Caller,
        collection: str,
        report: Report,
        spend: Spend = paid_already,
    ) -> None:
        self._store = store
        self._writer = writer
        self._extractor = extractor
        self._caller = caller
        self._where = (caller.workspace, collection)
        self._report, self._spend = report, spend
        self._unsaved: list[tuple[str, str, Extracted]] = []
        self._saved_at = time.monotonic()
        self._total = self._done = self._failed = self._failed_in_a_row = 0
        self._cause: HeadwaterError | None = None
        self._gave_up = False

    async def run(self, document_ids: Sequence[str]) -> None:
        """Raises at the end if any passage failed."""
        if not (keys := await self._keys_left(document_ids)):
            return
        self._total = len(keys)
        self._report_progress()
        try:
            await in_parallel(self._extract, self._passages(keys), self._extractor.at_once)
        finally:
            await self._save()
        if cause := self._cause:
            untried = self._total - self._done - self._failed
            rest = f", and {untried:,} were not tried" if self._gave_up and untried else ""
            raise HeadwaterError(
                cause.code,
                f"the text is stored and searchable, but extracting triples failed for "
                f"{self._failed:,} of {self._total:,} passages{rest}: {cause}; "
                "ingest again to do only those",
                cause.retryable,
            )

    async def _keys_left(self, ids: Sequence[str]) -> list[str]:
        keys: list[str] = []
        for start in range(0, len(ids), _DOCUMENTS_PER_LOOK_UP):
            rows = await self._left(
                ["key"], document_id=ids[start : start + _DOCUMENTS_PER_LOOK_UP]
            )
            keys += (row["key"] for row in rows)
        return keys

    async def _passages(self, keys: list[str]) -> AsyncIterator[dict[str, str]]:
        for start in range(0, len(keys), _PASSAGES_PER_READ):
            some = keys[start : start + _PASSAGES_PER_READ]
            rows = await self._left(["key", "text"], key=some)
            self._total -= len(some) - len(rows)
            for row in rows:
                if self._gave_up:
                    return
                yield row

    async def _left(self, columns: list[str], **among: Sequence[str]) -> list[dict[str, str]]:
        """A passage that was imported as triples needs no model."""
        if not (collection := await self._store.find(*self._where)):
            return []
        rows = await collection.read([*columns, "triples", "extracted"], **among)
        is_prose = pc.list_value_length(pc.field("triples")) == 0
        left = rows.filter(is_prose & pc.field("extracted").is_null()).select(columns)
        return list(await asyncio.to_thread(left.to_pylist))

    async def _extract(self, passage: dict[str, str]) -> None:
        try:
            triples = await self._extractor.triples_in(passage["text"], self._caller, self._spend)
        except HeadwaterError as error:
            await self._count_failure(error)
        else:
            self._done += 1
            self._failed_in_a_row = 0
            self._unsaved.append((passage["key"], passage["text"], triples))
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            await self._save()
        self._report_progress()

    async def _count_failure(self, error: HeadwaterError) -> None:
        self._cause = error
        self._failed += 1
        self._failed_in_a_row += 1
        if self._failed_in_a_row % _FAILURES_BEFORE_CHECK == 0 and not self._gave_up:
            try:
                await self._extractor.triples_in(_EASY_TEXT, self._caller, self._spend)
            except HeadwaterError:
                self._gave_up = True

    async def _save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        if unsaved:
            keys = [key for key, _, _ in unsaved]
            await self._writer.save_extracted(*self._where, keys, {t: e for _, t, e in unsaved})

    def _report_progress(self) -> None:
        failed = f" ({self._failed:,} failed)" if self._failed else ""
        self._report(f"extracted triples from {self._done:,} of {self._total:,} passages{failed}")
