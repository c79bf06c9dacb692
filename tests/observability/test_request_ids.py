import asyncio
import logging
import re

import aiohttp
import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.observability import logs, scope
from serve_app.requests import Caller, LlmRequest
from serve_app.wiring import in_process
from tests.observability.support import SECRET, question, quoting_refusal
from tests.support.wire import all_of

logger = logging.getLogger("some.library")


@pytest.fixture
def install():
    """As a replica does, but undone afterwards."""
    factory = logging.getLogRecordFactory()
    yield logs.install.__wrapped__
    logging.setLogRecordFactory(factory)


def test_each_line_about_a_request_has_its_id_and_not_its_prompt(url, provider, install, caplog):
    install()
    provider.play(quoting_refusal)
    reply = httpx2.post(
        f"{url}/api/v1/prompt", json=question(SECRET), headers={"x-request-id": "r-7"}
    )
    assert SECRET in reply.text
    assert reply.headers["x-request-id"] == "r-7"
    assert [line.split()[:2] for line in caplog.messages] == [
        ["[r-7]", "falling"],
        ["[r-7]", "llm"],
        ["[r-7]", "prompt"],
    ]
    assert SECRET not in caplog.text


@pytest.mark.parametrize("sent", ["", "two words", "x" * 129, "%s", "é"])
def test_an_unfit_id_is_replaced_even_on_a_refusal(url, sent):
    with httpx2.Client(headers={"x-request-id": sent.encode()}) as http:
        ids = {http.get(f"{url}/nothing").headers["x-request-id"] for _ in range(2)}
    assert len(ids) == 2
    assert all(re.fullmatch("[0-9a-f]{32}", each) for each in ids)


@given(st.text(), st.text())
def test_no_header_gets_a_line_break_or_a_false_parent_through(request_id, traceparent):
    arrived = scope.arrive(request_id, traceparent, is_socket=False)
    caller, arrived.open = Caller(), False
    assert re.fullmatch("[!-~]{1,128}", caller.request_id)
    assert caller.traceparent is None
    assert Caller().request_id != caller.request_id


async def test_the_calls_on_a_socket_have_ids_of_their_own(url, provider, install, caplog):
    install()
    provider.play(quoting_refusal)
    frame = {"id": "a", "service": "text-completion", "request": {"prompt": "Hi", "model": "spare"}}
    async with (
        aiohttp.ClientSession(headers={"x-request-id": "s"}) as http,
        http.ws_connect(f"{url}/api/v1/socket") as socket,
    ):
        for _ in range(2):
            await socket.send_json(frame)
            await socket.receive_json()
    first, second = (re.match(r"\[s\.(\d+)\] llm failed", line)[1] for line in caplog.messages)
    assert first != second


async def test_a_line_after_the_request_does_not_have_its_id(config, provider, install, caplog):
    install()
    provider.play(quoting_refusal)
    async with in_process(config, "llm") as services:
        await all_of(services["llm"](LlmRequest(prompt="Hi"), Caller(request_id="100%\n")))
        logger.warning("later")
    assert caplog.messages[0].startswith(r"[100%\n] falling back")
    assert caplog.messages[-1] == "later"


def fail():
    try:
        try:
            int(SECRET)
        except ValueError as error:
            raise ExceptionGroup(SECRET, [KeyError(SECRET), OSError(2, SECRET, SECRET)]) from error
    except ExceptionGroup:
        logger.exception("it failed")


def test_a_traceback_keeps_its_places_and_types_but_not_its_text(install, caplog):
    install()
    fail()
    assert SECRET not in caplog.text
    for kept in ("in fail", "ValueError", "KeyError", "No such file", "ExceptionGroup"):
        assert kept in caplog.text


async def test_an_error_that_nobody_awaited_is_logged_without_its_text(install, caplog):
    install()
    asyncio.get_running_loop().create_future().set_exception(KeyError(SECRET[:10]))
    assert "never retrieved" in caplog.text
    assert SECRET[:10] not in caplog.text


def test_the_text_can_be_asked_for(install, caplog, monkeypatch):
    monkeypatch.setenv(logs.TEXT_VARIABLE, "1")
    install()
    fail()
    assert SECRET in caplog.text
