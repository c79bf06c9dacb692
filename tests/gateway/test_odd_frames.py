"""Whatever a socket is sent, each frame gets one ending and a call beside them goes on."""

import asyncio
import json
import logging
from urllib.request import urlopen
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from serve_app.trustgraph.requests import KINDS
from tests.support import odd
from tests.support.server import Server
from tests.support.wire import until

QUICK = ["text-completion", "prompt", "config", "flow"]
EVERY = [*KINDS, "config", "flow", "librarian", "collection-management", "knowledge", "triples"]
EVERY += ["text-load", "document-load", "embeddings", "graph-embeddings", "document-embeddings"]
PATIENCE = 60


def frames(kinds):
    """Bytes, or a frame that still needs its id unless it has an odd one."""
    calls = st.one_of(
        st.fixed_dictionaries({"service": st.just(kind), "request": odd.requests(kind)})
        for kind in kinds
    )
    keys = st.sampled_from(["id", "type", "service", "flow", "workspace", "request"])
    odd_envelopes = st.builds(lambda call, key, value: call | {key: value}, calls, keys, odd.values)
    logins = st.fixed_dictionaries({"type": st.just("auth"), "token": odd.values})
    return st.lists(
        st.integers(0, 7).flatmap(
            lambda die: [*[calls] * 4, odd_envelopes, odd_envelopes, logins, odd.not_requests][die]
        ),
        min_size=3,
        max_size=10,
    )


def send_among_a_good_call(server, provider, sent):
    held = odd.HeldAnswer(provider)
    good = {"prompt": held.PROMPT, "streaming": True, "workspace": "untouched"}
    with connect(f"ws{server.url[4:]}/api/v1/socket", proxy=None) as socket:

        def receive():
            return json.loads(socket.recv(PATIENCE))

        socket.send(json.dumps({"id": "good", "service": "text-completion", "request": good}))
        text = receive()["response"]["response"]
        ids = []
        for number, frame in enumerate(sent):
            if isinstance(frame, dict):
                frame = {"id": f"call {number}"} | frame
                if frame["id"] in ids:  # it would end the earlier call, with one frame for both
                    frame["id"] = f"call {number}"
                ids.append(frame["id"])
            socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)

        ended = []
        while len(ended) < len(sent):
            reply = receive()
            assert reply.get("id") != "good"
            assert reply.get("id") is None or reply["id"] not in ended
            if "type" in reply or reply["complete"]:
                ended.append(reply.get("id"))
            if "type" not in reply:
                assert reply.get("error", {}).get("code") != "internal", reply

        held.release()
        for reply in (receive(), receive()):
            text += reply["response"]["response"]
        assert (text, reply["id"], reply["complete"]) == (held.TEXT, "good", True)


@pytest.fixture
def no_errors_logged(caplog):
    yield
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]


@pytest.fixture
def quick_server(config):
    with Server(config, "prompt") as server:
        yield server


@odd.examples(15)
@given(frames(QUICK))
def test_odd_frames(quick_server, provider, no_errors_logged, sent):
    send_among_a_good_call(quick_server, provider, sent)


@pytest.fixture
def full_server(server):
    with connect(f"ws{server.url[4:]}/api/v1/socket", proxy=None) as socket:
        load = {"id": "urn:a", "text": "T3R0ZXJzIGVhdCBmaXNoLg=="}
        socket.send(json.dumps({"id": 1, "service": "text-load", "request": load}))
        assert json.loads(socket.recv(PATIENCE))["response"]["searchable"]
    return server


@pytest.mark.integration
@odd.examples(150)
@given(frames(EVERY))
def test_odd_frames_for_every_service(full_server, provider, no_errors_logged, sent):
    send_among_a_good_call(full_server, provider, sent)


@pytest.mark.integration
def test_each_odd_value_in_each_key(full_server, provider, no_errors_logged):
    for kind in EVERY:
        for requests in odd.each_change(kind):
            sent = [{"service": kind, "request": request} for request in requests]
            send_among_a_good_call(full_server, provider, sent)


_TERM = odd.texts | odd.values
_ITEM = st.fixed_dictionaries(dict.fromkeys("spog", _TERM))
_IMPORTED = st.fixed_dictionaries(
    {"triples": st.lists(_ITEM | odd.values, max_size=3) | odd.values},
    optional={
        "metadata": odd.values
        | st.dictionaries(st.sampled_from(["id", "user", "collection", "metadata"]), odd.values)
    },
)


@pytest.mark.integration
@odd.examples(20)
@given(st.lists(_IMPORTED.map(json.dumps) | odd.not_requests, min_size=3, max_size=10))
def test_an_import_keeps_the_good_frame_after_odd_ones(full_server, no_errors_logged, sent):
    subject, url = f"urn:{uuid4().hex}", full_server.url
    good = {"metadata": {}, "triples": [{"s": subject, "p": "urn:p", "o": "kept"}]}
    with connect(f"ws{url[4:]}/api/v1/flow/default/import/triples", proxy=None) as socket:
        for frame in [*sent, json.dumps(good)]:
            socket.send(frame)

    def is_found():
        with urlopen(f"{url}/api/v1/triples", json.dumps({"s": subject}).encode()) as reply:
            return json.load(reply).get("response")

    asyncio.run(until(is_found, PATIENCE))
