"""What must hold for the 135M model, whichever real server runs it. A subclass gives `ask`."""

import json
from contextlib import aclosing

import pytest

from serve_app.config import ModelConfig
from serve_app.events import Done, Text
from serve_app.llm.http import Http
from serve_app.llm.providers import open_adapter
from serve_app.llm.refusals import ProviderError
from serve_app.requests import LlmRequest
from serve_app.service import collect

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512
QUESTION = "What is the capital of France?"
SHORT = {"system": "Be brief.", "max_tokens": 6}


def asking(**settings):
    async def ask(prompt=QUESTION, changes=(), **fields):
        model = ModelConfig(context_window=WINDOW, **settings | dict(changes))
        request = LlmRequest(prompt=prompt, **{"temperature": 0, "max_tokens": 20} | fields)
        async with (
            aclosing(Http()) as http,
            open_adapter(model, http) as adapter,
            aclosing(adapter(request)) as events,
        ):
            async for event in events:
                yield event

    return ask


class RealServerRules:
    async def test_it_streams_and_counts(self, ask):
        *pieces, done = [event async for event in ask(**SHORT)]
        assert len(pieces) > 1
        assert "Paris" in "".join(piece.text for piece in pieces)
        assert done == Done("length", in_token=24, out_token=6)

    async def test_without_streaming_the_answer_is_one_piece(self, ask):
        text, done = [event async for event in ask(changes={"streaming": False}, **SHORT)]
        assert "Paris" in text.text
        assert done == Done("length", in_token=24, out_token=6)

    async def test_a_stop_word_ends_an_answer(self, ask):
        stopped = await collect(ask(stop=["Paris"]))
        assert stopped.done.finish_reason == "stop"
        assert stopped.text.strip() == "The capital of France is"

    async def test_a_prompt_that_does_not_fit_is_refused(self, ask):
        with pytest.raises(ProviderError, match="context") as caught:
            await collect(ask("word " * WINDOW))
        assert (caught.value.code, caught.value.retryable) == ("invalid-request", False)

    async def test_it_serves_on_after_a_hang_up(self, ask):
        async with aclosing(ask("Tell a long story.", max_tokens=400)) as stream:
            assert type(await anext(stream)) is Text
        assert "Paris" in (await collect(ask())).text


async def assert_a_schema_constrains(ask):
    schema = {"type": "object", "properties": {"a": {"const": "日本🙂"}}, "required": ["a"]}
    reply = await collect(ask(json_schema=schema | {"additionalProperties": False}, max_tokens=60))
    assert json.loads(reply.text) == {"a": "日本🙂"}
