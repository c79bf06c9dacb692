"""The vendors' own SDKs read our mock servers, and ask them what Headwater asks."""

import asyncio
import json

import anthropic
import boto3
import ollama
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import EventStreamError

from serve_app.events import Text
from serve_app.service import collect
from tests.providers import wires
from tests.providers.test_contract import ANSWER, CALLS, RIVER, in_pieces
from tests.providers.vendors import BEDROCK_MODEL, KEY, VERTEX_PATH

TOOL = {"name": "depth", "description": "In metres"}
PLACE = {"type": "object", "properties": {"river": {"type": "string"}}}
FUNCTIONS = [{"type": "function", "function": TOOL | {"parameters": PLACE}}]
TURNS = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
REQUEST = {"system": "Be brief.", "max_tokens": 77, "stop": ["END"], "json_schema": RIVER}


async def through_openai(server):
    provider = server.vendor.id.partition(":")[0]
    base_url = server.url + server.vendor.path.removesuffix("/chat/completions")
    if provider == "azure-openai":
        client, limit = openai.AsyncAzureOpenAI(max_retries=0), "max_completion_tokens"
    else:
        client, limit = openai.AsyncOpenAI(api_key=KEY, base_url=base_url), "max_tokens"
    response_format = {
        "cohere": {"type": "json_object", "schema": RIVER},
        "tgi": {"type": "json_object", "value": RIVER},
    }.get(provider, {"type": "json_schema", "json_schema": {"name": "answer", "schema": RIVER}})
    async with client:
        chunks = await client.chat.completions.create(
            model="google/m" if provider == "vertex" else "m",
            messages=TURNS,
            stream=True,
            stream_options=openai.omit
            if provider in ("mistral", "azure-ai")
            else {"include_usage": True},
            stop=["END"],
            response_format=response_format,
            tools=FUNCTIONS,
            extra_headers={} if server.vendor.secret else {"Authorization": openai.omit},
            **{limit: 77},
        )
        deltas = [choice.delta async for chunk in chunks for choice in chunk.choices]
    pieces = [call.function.arguments for delta in deltas for call in delta.tool_calls or ()]
    return "".join(delta.content or "" for delta in deltas), "".join(pieces)


async def through_anthropic(server):
    if VERTEX_PATH in server.vendor.path:
        place = {"project_id": "river", "region": "europe-west4"}
        client = anthropic.AsyncAnthropicVertex(access_token=KEY, **place)
    else:
        client = anthropic.AsyncAnthropic()
    schema = anthropic.transform_schema(RIVER)
    async with client:
        events = await client.messages.create(
            model=server.vendor.id.partition(":")[2],
            system="Be brief.",
            messages=[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
            stream=True,
            max_tokens=77,
            stop_sequences=["END"],
            output_config={"format": {"type": "json_schema", "schema": schema}},
            tools=[TOOL | {"input_schema": PLACE}],
        )
        deltas = [event.delta async for event in events if event.type == "content_block_delta"]
    return tuple("".join(getattr(d, name, "") for d in deltas) for name in ("text", "partial_json"))


async def through_boto3(server):
    def converse():
        schema = {"name": "answer", "schema": json.dumps(anthropic.transform_schema(RIVER))}
        client = boto3.Session().client("bedrock-runtime", config=Config(proxies={}))
        reply = client.converse_stream(
            modelId=BEDROCK_MODEL,
            system=[{"text": "Be brief."}],
            messages=[{"role": "user", "content": [{"text": "Hi"}]}],
            inferenceConfig={"maxTokens": 77, "stopSequences": ["END"]},
            outputConfig={
                "textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}
            },
            toolConfig={"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": PLACE}}}]},
        )
        return [
            e["contentBlockDelta"]["delta"] for e in reply["stream"] if "contentBlockDelta" in e
        ]

    deltas = await asyncio.to_thread(converse)
    pieces = [delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta]
    return "".join(delta.get("text", "") for delta in deltas), "".join(pieces)


async def through_ollama(server):
    options = {"num_ctx": 8192, "num_predict": 77, "stop": ["END"]}
    async with ollama.AsyncClient() as client:
        lines = await client.chat(
            "m", TURNS, stream=True, tools=FUNCTIONS, format=RIVER, options=options
        )
        messages = [line.message async for line in lines]
    pieces = [json.dumps(c.function.arguments) for m in messages for c in m.tool_calls or ()]
    return "".join(message.content for message in messages), "".join(pieces)


SDKS = {
    wires.Chat: (through_openai, openai.APIError),
    wires.Messages: (through_anthropic, anthropic.APIError),
    wires.Converse: (through_boto3, EventStreamError),
    wires.Ollama: (through_ollama, ollama.ResponseError),
}


async def test_the_sdk_asks_the_same_and_reads_the_same(ask, far_end, monkeypatch):
    wire = far_end.wire
    through_sdk, its_error = SDKS[type(wire)]
    far_end.streams(*in_pieces(wire.stream([*ANSWER[2:4], Text("🌊"), CALLS[0]], "tool_calls")))
    reply = await collect(ask(tools=[TOOL | {"parameters": PLACE}], **REQUEST))
    ours = far_end.calls[0]
    if isinstance(wire, wires.Ollama):  # its SDK cannot ask for a prompt to be left whole
        monkeypatch.setattr(far_end.vendor, "rule", lambda body: None)
        del ours.body["truncate"], ours.body["shift"]

    assert await through_sdk(far_end) == (reply.text, reply.tool_calls[0].arguments)
    theirs = far_end.calls[1]
    assert ours.body == theirs.body
    assert far_end.paths[0] == far_end.paths[1]
    assert ours.headers["content-type"] == theirs.headers["content-type"]
    if "anthropic_version" not in ours.body:
        assert ours.headers.get("anthropic-version") == theirs.headers.get("anthropic-version")

    far_end.streams(wire.framed(wire.opening([Text("Half")])), wire.breakdown("engine died"))
    with pytest.raises(its_error, match="engine died"):
        await through_sdk(far_end)
