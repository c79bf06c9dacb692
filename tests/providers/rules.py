"""What each vendor refuses. A rule fails an assertion, which the server sends as a 400."""

import json
import re

from botocore.session import Session
from botocore.validate import validate_parameters

from tests.providers.wires import SIGNATURE

CHAT_FIELDS = {"model", "messages", "stream", "temperature", "stop", "response_format"}
CHAT_FIELDS |= {"tools", "tool_choice"}


def chat(
    body, limit="max_tokens", usage=True, schema_at="json_schema", ids=r".{1,40}", signed=False
):
    assert set(body) <= CHAT_FIELDS | {limit, "stream_options" if usage else limit}
    assert body["stream"] or "stream_options" not in body
    assert "tools" in body or "tool_choice" not in body
    assert body.get("tools") != []
    if "response_format" in body:
        assert set(body["response_format"]) == {"type", schema_at}
    asked = set()
    for message in body["messages"]:
        assert set(message) <= {"role", "content", "tool_calls", "tool_call_id"}
        assert message["role"] != "tool" or message["tool_call_id"] in asked
        for number, call in enumerate(message.get("tool_calls", ())):
            assert re.fullmatch(ids, call["id"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            assert signed or "extra_content" not in call
            if signed and number == 0:
                signature = call["extra_content"]["google"]["thought_signature"]
                assert signature in (SIGNATURE, "skip_thought_signature_validator")
            asked.add(call["id"])


def strict_schema(schema):
    assert schema["additionalProperties"] is False
    assert not any({"minimum", "maxLength"} & set(inner) for inner in schema["properties"].values())


def alternate(turns):
    assert [turn["role"] for turn in turns] == (["user", "assistant"] * len(turns))[: len(turns)]
    assert all(turn["content"] for turn in turns)
    assert all(block.get("text", "x").strip() for turn in turns for block in turn["content"])


def messages(body, version):
    known = {"max_tokens", "messages", "system", "stream", "stop_sequences", "output_config"}
    known |= {"tools", "tool_choice", "model", "anthropic_version"}
    assert version in ("2026-10-21", "2023-06-01", "vertex-2023-10-16")
    assert set(body) <= known | (set() if version == "2026-10-21" else {"temperature"})
    assert body["max_tokens"] > 0
    assert ("model" in body) != ("anthropic_version" in body)
    assert body.get("tool_choice", {"type": "auto"})["type"] in ("auto", "any", "none")
    assert all(tool["input_schema"]["type"] == "object" for tool in body.get("tools", ()))
    if "output_config" in body:
        strict_schema(body["output_config"]["format"]["schema"])
    alternate(body["messages"])
    asked = set()
    for block in (block for turn in body["messages"] for block in turn["content"]):
        if block["type"] == "tool_use":
            assert re.fullmatch(r"[\w-]+", block["id"])
            assert isinstance(block["input"], dict)
            asked.add(block["id"])
        assert block["type"] != "tool_result" or block["tool_use_id"] in asked
        assert block["type"] != "thinking" or block["signature"] == SIGNATURE


CONVERSE = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")


def converse(body):
    validate_parameters(body | {"modelId": "m"}, CONVERSE.input_shape)
    alternate(body["messages"])
    blocks = [block for turn in body["messages"] for block in turn["content"]]
    uses = [
        b.get("toolUse") or b["toolResult"] for b in blocks if {"toolUse", "toolResult"} & set(b)
    ]
    assert "toolConfig" in body or not uses
    assert all(re.fullmatch(r"[\w.:-]{1,64}", use["toolUseId"]) for use in uses)
    assert all(part["text"].strip() for use in uses for part in use.get("content", ()))
    if "outputConfig" in body:
        structure = body["outputConfig"]["textFormat"]["structure"]
        strict_schema(json.loads(structure["jsonSchema"]["schema"]))


def ollama(body):
    """Ollama itself ignores a misplaced field and cuts a long prompt. Here both are refused."""
    assert set(body) <= {"model", "messages", "stream", "options", "format", "tools", *CUTTING}
    assert [body[name] for name in CUTTING] == [False, False]
    assert set(body["options"]) <= {"num_ctx", "num_predict", "temperature", "stop"}
    for message in body["messages"]:
        assert message["role"] != "tool" or message["tool_name"]
        assert all(type(c["function"]["arguments"]) is dict for c in message.get("tool_calls", ()))


CUTTING = ("truncate", "shift")
