"""Keeps a socket's frames within what TrustGraph's clients accept. They hang up on a larger one."""

from collections.abc import Iterator

import msgspec

from serve_app.errors import HeadwaterError
from serve_app.trustgraph.replies import Message

MAX_FRAME_BYTES = 2**20
_EXCERPT_CHARACTERS = 200

CallId = str | int

_encode = msgspec.json.Encoder().encode


def frame_of(call_id: CallId | None, message: Message) -> bytes:
    """Sources are cut to fit. Any other message that is too large raises HeadwaterError."""
    frame = _envelope(call_id, message)
    if len(frame) <= MAX_FRAME_BYTES:
        return frame
    for smaller in _with_less_of_its_sources(message):
        if len(frame := _envelope(call_id, smaller)) <= MAX_FRAME_BYTES:
            return frame
    if error := message.get("error"):  # it may quote what was sent
        short = {"error": error | {"message": error["message"][:1000]}}
        return _envelope(
            call_id, message | short | ({"content": ""} if "content" in message else {})
        )
    raise HeadwaterError(
        "too-large", "the reply is over a frame's 1 MiB; ask for less, or use REST"
    )


def _envelope(call_id: CallId | None, message: Message) -> bytes:
    envelope = {"id": call_id, "response": message, "complete": message["end_of_stream"]}
    if "error" in message:
        envelope["error"] = message["error"]
    return _encode(envelope)


def _with_less_of_its_sources(message: Message) -> Iterator[Message]:
    """The first sources stay, so that the answer's citations keep their numbers."""
    if "sources" not in message:
        return
    sources = [each | {"text": each["text"][:_EXCERPT_CHARACTERS]} for each in message["sources"]]
    message = message | {"sources": sources, "sources_cut": True}
    yield message
    message = {key: value for key, value in message.items() if key not in ("path", "triples")}
    yield message
    while sources:
        sources = sources[: len(sources) // 2]
        yield message | {"sources": sources}
