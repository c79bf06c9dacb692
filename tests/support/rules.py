"""The rules of every stream. A subclass gives the fixture `url`, of a server set up by `settings`.

A new service joins by an entry in REQUESTS.
"""

import asyncio
import itertools
import time
from contextlib import aclosing

import httpx2
import pytest

from tests.support.provider import DROP, HANG, Script, answer, ending, event
from tests.support.wire import all_of, over_socket, over_sse, text_of, until

QUESTION = "Where does the river rise?"
REQUESTS = {
    "text-completion": {"system": "Be brief.", "prompt": QUESTION},
    "prompt": {"id": "question", "variables": {"question": QUESTION}},
    "document-rag": {"query": QUESTION, "collection": "rules"},
    "graph-rag": {"query": QUESTION, "collection": "rules"},
    "agent": {"question": QUESTION, "collection": "rules"},
}
HANG_UP_SECONDS = 0.25
HASTY_SECONDS = 0.4


def settings(provider):
    hasty = {"retries": 0, "first_token_timeout": HASTY_SECONDS, "token_timeout": HASTY_SECONDS}
    settings = provider.settings()
    settings["models"]["hasty"] = {"id": "openai:mock", "base_url": provider.url, **hasty}
    return settings


def load_documents(url):
    document = "# The Wend\n\nThe river Wend rises on Harter Fell."
    query = {"collection": "rules", "filename": "wend.md"}
    httpx2.post(f"{url}/api/v1/documents", params=query, content=document).raise_for_status()


def assert_ends_once(messages):
    assert [m["end_of_stream"] for m in messages] == [False] * (len(messages) - 1) + [True]
    assert not any("error" in message for message in messages[:-1])


async def read_until_text(messages):
    async for message in messages:
        if message.get("response"):
            return
    pytest.fail("no text came")


class StreamRules:
    @pytest.fixture(params=REQUESTS)
    def kind(self, request):
        return request.param

    @pytest.fixture(params=[over_sse, over_socket], ids=["sse", "socket"])
    def call(self, request, url, kind):
        return lambda **fields: request.param(url, kind, REQUESTS[kind] | fields)

    async def test_chunks_join_to_the_one_message_of_a_plain_call(self, call, provider):
        tokens = ["On ", "Harter", " ", "\n\n", "Fell\u2028", "🌊"]
        provider.play(answer(*tokens, gap=0.01))
        [whole] = await all_of(call())
        chunks = await all_of(call(streaming=True))
        assert whole["response"] == text_of(chunks) == "".join(tokens)
        assert {chunk["model"] for chunk in chunks if chunk["response"]} == {"mock"}
        for messages in ([whole], chunks):
            assert_ends_once(messages)
            assert sum(message.get("in_token", 0) for message in messages) == 3
            assert sum(message.get("out_token", 0) for message in messages) == 7

    async def test_unknown_counts_are_left_out(self, call, provider):
        provider.play(answer("Hi", usage=None))
        messages = await all_of(call(streaming=True))
        assert messages[-1]["finish_reason"] == "stop"
        assert not any("in_token" in message or "out_token" in message for message in messages)

    @pytest.mark.parametrize(
        "fault",
        [b"", b"data: [DONE]\n\n", DROP, event({"error": {"message": "engine died"}})],
        ids=["closed", "done-marker", "dropped", "error-event"],
    )
    async def test_an_unfinished_answer_is_an_error(self, call, provider, fault):
        provider.play(Script(["Half", 0.05, fault]))
        chunks, [whole] = await asyncio.gather(all_of(call(streaming=True)), all_of(call()))
        assert_ends_once(chunks)
        assert text_of(chunks) == "Half"
        assert chunks[-1]["error"]["code"] == whole["error"]["code"] == "provider"
        assert "response" not in whole

    @pytest.mark.parametrize("when", ["before-text", "after-text", "not-streaming"])
    async def test_leaving_closes_the_provider_connection(self, call, provider, when):
        provider.play(Script([HANG] if when == "before-text" else ["First", HANG]))
        async with aclosing(call(streaming=when != "not-streaming")) as messages:
            reading = asyncio.create_task(read_until_text(messages))
            await (reading if when == "after-text" else until(lambda: provider.calls))
            assert provider.calls[0].closed_at is None
            left = time.monotonic()
            reading.cancel()
            await asyncio.wait([reading])
        assert await until(lambda: provider.calls[0].closed_at) - left < HANG_UP_SECONDS

    async def test_a_stalled_reader_stops_only_its_own_provider(self, call, provider):
        words = (f"{n:06} " + "x" * 4000 + " " for n in itertools.count())
        provider.play(Script(step for word in words for step in (word, 0.0)))
        async with aclosing(call(streaming=True)) as stalled:
            await read_until_text(stalled)
            source, sent = provider.calls[0], -1
            while source.bytes_sent > sent:
                sent = source.bytes_sent
                assert sent < 64 * 2**20, "something buffers without bound"
                await asyncio.sleep(0.25)
            provider.play(answer("Still", " flowing"))
            assert text_of(await all_of(call(streaming=True))) == "Still flowing"
            async for message in stalled:
                assert "error" not in message
                if source.bytes_sent > sent:
                    break
            assert source.closed_at is None

    async def test_silence_times_out_despite_pings(self, call, provider):
        """Both waits run side by side. The temperature says how many tokens come first."""

        def script(asked):
            tokens = ["One"] * int(asked.body["temperature"])
            return Script(itertools.chain(tokens, itertools.cycle([b": ping\n\n", 0.05])))

        async def times_out(tokens, setting):
            messages = await all_of(call(streaming=True, model="hasty", temperature=tokens))
            assert_ends_once(messages)
            assert messages[-1]["error"]["code"] == "timeout"
            assert setting in messages[-1]["error"]["message"]

        provider.play(script)
        await asyncio.gather(times_out(0, "(first_token_timeout)"), times_out(1, "(token_timeout)"))
        await until(lambda: all(asked.closed_at for asked in provider.calls))

    async def test_a_long_healthy_answer_has_no_timeout(self, url, kind, provider):
        provider.play(Script([*["a", HASTY_SECONDS / 8] * 16, ending()]))
        request = REQUESTS[kind] | {"streaming": True, "model": "hasty"}
        assert text_of(await all_of(over_sse(url, kind, request))) == "a" * 16
