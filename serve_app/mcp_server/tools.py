"""The tools: what each takes, which service it calls, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Struct
from pydantic import Field

from serve_app.events import FinishReason, Hop, Source, Sources, Triple
from serve_app.requests import ListRequest, Name, Query, Request, SearchRequest
from serve_app.service import Reply
from serve_app.trustgraph.edge import Edge
from serve_app.trustgraph.requests import Call, Fields, call_of

_Collection = Annotated[Name, Field(description="A name that list_collections gives")]


class SearchArguments(Request):
    query: Query = Field(description="What to look for, as a question or a few words")
    collection: _Collection = "default"
    mode: Literal["document", "graph"] = Field(
        "document", description="graph also follows the entities that passages share"
    )
    limit: int = Field(10, gt=0, le=100, description="The most passages to return")


class QuestionArguments(Request):
    question: Query = Field(description="A whole question. Earlier calls are not remembered")
    collection: _Collection = "default"


class NoArguments(Request):
    pass


class Found(Struct, omit_defaults=True):
    """The passages, best first."""

    results: tuple[Source, ...]
    path: tuple[Hop, ...] = ()
    triples: tuple[Triple, ...] = ()

    def __str__(self) -> str:
        passages = (f"[{n}] {each.place}\n{each.text}" for n, each in enumerate(self.results, 1))
        return "\n\n".join(passages) or "No passage was found."


class Answer(Struct, omit_defaults=True):
    """A citation [1] in the answer is the first source."""

    answer: str
    finish_reason: FinishReason
    sources: tuple[Source, ...]
    path: tuple[Hop, ...] = ()
    triples: tuple[Triple, ...] = ()
    model: str | None = None

    def __str__(self) -> str:
        parts = [self.answer]
        if self.finish_reason != "stop":
            parts.append(f"(This answer may be incomplete: it ended by {self.finish_reason}.)")
        if self.sources:
            parts.append("\n".join(f"[{n}] {each.place}" for n, each in enumerate(self.sources, 1)))
        return "\n\n".join(parts)


class Collection(Struct):
    name: str
    documents: int
    passages: int


class Collections(Struct):
    collections: list[Collection]

    def __str__(self) -> str:
        lines = (
            f"{c.name} (documents: {c.documents}, passages: {c.passages})" for c in self.collections
        )
        return "\n".join(lines) or "There is no collection yet."


def _found(reply: Reply) -> Found:
    found = reply.sources or Sources(())
    return Found(found.sources, found.path, found.triples)


def _answer(reply: Reply) -> Answer:
    found, done = _found(reply), reply.done
    return Answer(
        reply.text, done.finish_reason, found.results, found.path, found.triples, done.model
    )


def _collections(reply: Reply) -> Collections:
    return Collections([Collection(**each) for each in reply.value["collections"]])


@dataclass(frozen=True)
class Tool:
    """`kind` is the service as the HTTP API names it. `result` as text is what a model reads."""

    kind: str
    title: str
    description: str
    arguments: type[Request]
    result: type[Struct]
    read: Callable[[Reply], Struct]
    read_only: bool = True

    async def call(self, edge: Edge, arguments: dict[str, Any], place: Fields) -> Call:
        """Raises HeadwaterError. `place` may name a workspace and a flow."""
        given = {name: value for name, value in arguments.items() if value is not None}
        fields = self.arguments.checked(given).model_dump() | place
        if self.kind == "search":
            return call_of(f"{fields['mode']}-rag", SearchRequest, fields)
        if self.kind == "collections":
            return call_of("library", ListRequest, fields)
        return await edge.call(self.kind, fields)


TOOLS = {
    "list_collections": Tool(
        "collections",
        "List collections",
        "Lists the collections of documents that the other tools can read.",
        NoArguments,
        Collections,
        _collections,
    ),
    "search": Tool(
        "search",
        "Search documents",
        "Finds the passages of a collection that best match a query, and returns their text. "
        "It calls no language model, so it is the quickest tool.",
        SearchArguments,
        Found,
        _found,
    ),
    "document_rag": Tool(
        "document-rag",
        "Answer from documents",
        "Answers a question from the best passages of a collection, with numbered sources.",
        QuestionArguments,
        Answer,
        _answer,
    ),
    "graph_rag": Tool(
        "graph-rag",
        "Answer from the knowledge graph",
        "Answers a question by following the entities that link a collection's passages, with "
        "numbered sources. Use it when the answer joins facts from several documents.",
        QuestionArguments,
        Answer,
        _answer,
    ),
    "agent": Tool(
        "agent",
        "Ask the agent",
        "Gives a question to an agent, which works in steps with searches and the server's other "
        "tools. It is the slowest tool; use it when one search is not enough.",
        QuestionArguments,
        Answer,
        _answer,
        read_only=False,
    ),
}
