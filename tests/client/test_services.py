import asyncio
import inspect

import pytest

from serve_app import (
    AgentClient,
    AsyncClient,
    DocumentRagClient,
    Done,
    GraphRagClient,
    HeadwaterError,
    LlmClient,
    PromptClient,
    Sources,
    Text,
    Thought,
)
from tests.client.support import eventually, replying
from tests.support.provider import DROP, HANG, Script, answer
from tests.support.server import Server


class Chunks(list):
    async def __call__(self, chunk):
        await asyncio.sleep(0)
        self.append(chunk)


async def closed(call):
    await asyncio.to_thread(eventually, lambda: call.closed_at)


def in_lockstep(provider, chunks, *tokens):
    """Each token is sent only once the caller has the one before it."""

    def steps():
        for sent, token in enumerate(tokens):
            while len(chunks) < sent:
                yield 0.002
            yield token
        yield from answer().steps

    provider.play(lambda call: Script(steps()))


async def test_request_and_request_stream(server, provider):
    for client, arguments in (
        (LlmClient(server.url), ("Be brief", "Why?")),
        (PromptClient(server.url), ("question", {"question": "Why?"})),
    ):
        provider.reset()
        assert client.request(*arguments) == client.request(*arguments, 9, True) == "Hello, world"
        assert "Why?" in provider.calls[0].prompt
        assert inspect.isasyncgenfunction(client.request_stream)
        in_lockstep(provider, chunks := [], "a", "b", "c")
        async for chunk in client.request_stream(*arguments, timeout=9):
            chunks.append(chunk)
        assert chunks == ["a", "b", "c"]

        provider.play(Script(["first", HANG]))
        async for _ in client.request_stream(*arguments):
            break
        await closed(provider.calls[-1])

        provider.play(Script(["half", 0.01, DROP]))
        with pytest.raises(HeadwaterError) as raised:
            client.request(*arguments)
        assert raised.value.code == "provider"


def test_a_json_template_gives_its_value():
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n"
    with replying(head + b'{"object": "[1]", "response": "[1]", "end_of_stream": true}') as server:
        assert PromptClient(server.url).request("numbers") == [1]


async def test_callbacks_get_every_chunk(server, provider):
    await AsyncClient(server.url, user="ann").ingest(b"Otters swim.", "o.txt", collection="zoo")
    prompts, rags = PromptClient(server.url), (DocumentRagClient, GraphRagClient)
    for call, arguments, context in (
        (prompts.kg_prompt, ([("Otters", "like", "fish")],), "Otters | like | fish"),
        (prompts.document_prompt, (["Otters dive."],), "[1] Otters dive."),
        *((rag(server.url, workspace="w").query, ("ann", "zoo"), "Otters swim.") for rag in rags),
    ):
        provider.reset()
        chunks = Chunks()
        assert await call("Otters?", *arguments, chunk_callback=chunks) == "Hello, world"
        assert context in provider.calls[0].prompt
        in_lockstep(provider, chunks, "a", "b")
        assert await call("Otters?", *arguments, streaming=True, chunk_callback=chunks) == "ab"
        assert chunks == ["a", "b"]

    provider.reset()
    for rag in rags:
        events = [event async for event in rag(server.url).query_stream("Otters?", "ann", "zoo")]
        [found] = [event for event in events if isinstance(event, Sources)]
        assert (found.sources[0].document_id, type(events[-1])) == ("o.txt", Done)
        with pytest.raises(HeadwaterError, match="zoo"):
            await rag(server.url).query("Otters?", "bob", "zoo")

    async def refuse(chunk):
        raise LookupError

    provider.play(Script(["first", HANG]))
    with pytest.raises(LookupError) as still_held:
        await prompts.kg_prompt("Otters?", [], streaming=True, chunk_callback=refuse)
    await closed(provider.calls[-1])
    assert still_held.traceback


async def test_agent_stream(server, provider):
    provider.play(answer("Thought: Easy.\nFinal Answer: Kelby"))
    assert inspect.isasyncgenfunction(AgentClient.agent_stream)
    events = [event async for event in AgentClient(server.url).agent_stream("Where?")]
    assert "".join(event.text for event in events if isinstance(event, Thought)) == "Easy."
    assert "".join(event.text for event in events if isinstance(event, Text)) == "Kelby"
    assert isinstance(events[-1], Done)


@pytest.mark.parametrize("streaming", [False, True])
def test_keep_alives_do_not_put_off_a_calls_own_timeout(config, provider, streaming):
    provider.play(Script([HANG]))
    with Server(config.model_copy(update={"keep_alive": 0.02}), "llm") as server:
        with pytest.raises(HeadwaterError) as raised:
            LlmClient(server.url).request("", "hi", timeout=0.2, streaming=streaming)
        assert raised.value.code == "timeout"
        eventually(lambda: all(call.closed_at for call in provider.calls))
