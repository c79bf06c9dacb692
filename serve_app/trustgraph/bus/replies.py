"""The gateway's messages, which suit both lines at once, cut down to the record of one line.

Stock readers of the bus take no such union: 1.7 ends a RAG stream at an empty `chunk`, and drops
an agent's `answer` beside a `chunk_type`.
"""

import msgspec

from serve_app.trustgraph.bus.records import BLANK_REPLIES
from serve_app.trustgraph.bus.settings import Route
from serve_app.trustgraph.replies import Message

_encode = msgspec.json.Encoder().encode


class Replies:
    """Encodes the messages of one call."""

    def __init__(self, route: Route, streaming: bool = False) -> None:
        self._blank = BLANK_REPLIES[route.line][route.kind]
        self._streaming = streaming
        self._has_chunks = "chunk" in self._blank
        self._chunks: list[str] = []

    def piece(self, message: Message) -> bytes | None:
        """Any message but the last. No record has a place for reasoning or progress."""
        if message.get("response") == "":
            return None
        record = self._record(message)
        if self._has_chunks:
            self._chunks.append(record["chunk"])
            record["response"] = None
        return _encode(record)

    def last(self, message: Message) -> bytes:
        record = self._record(message)
        if error := record["error"]:
            kind = "too-many-requests" if error["code"] == "rate-limited" else error["type"]
            record["error"] = {"type": kind, "message": error["message"]}
        elif self._has_chunks:
            record |= {"chunk": None, "response": "".join(self._chunks) + record["response"]}
        elif "answer" in record and not self._streaming:
            record |= {"chunk_type": None, "content": None}
        if sources := record.get("sources"):
            titles = {source["uri"]: source["title"] for source in sources}
            record["sources"] = [{"uri": uri, "title": title} for uri, title in titles.items()]
        return _encode(record)

    def _record(self, message: Message) -> Message:
        return {name: message.get(name, blank) for name, blank in self._blank.items()}
