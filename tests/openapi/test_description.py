"""The description against the gateway's own tables, and its examples against the gateway."""

import json
import re
from copy import deepcopy

import aiohttp
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from serve_app.gateway.app import Gateway
from serve_app.gateway.routing import SocketEndpoint, find
from tests.openai_api.support import WEATHER, calling, user
from tests.openapi.support import DESCRIPTION, OPERATIONS, TOKEN
from tests.support.provider import answer

HEADERS = {"authorization": f"Bearer {TOKEN}"}
# These need something that no example makes. Their failures are checked instead.
NEED_MORE = {"delete_collection", "document_load", "import_core"}


@pytest.fixture
async def http(gateway):
    async with aiohttp.ClientSession(gateway.url, headers=HEADERS) as session:
        yield session


async def test_the_gateway_serves_it_without_a_key_and_it_is_valid(gateway):
    async with aiohttp.request("GET", f"{gateway.url}/openapi.json") as reply:
        served = await reply.json()
    assert served == DESCRIPTION
    OpenAPIV31SpecValidator(served).validate()


def test_it_agrees_with_the_route_table_in_both_directions(config):
    table = Gateway(config, {}, down=None).routes
    described = set()
    for method, path, operation in OPERATIONS:
        kind = "websocket" if "101" in operation["responses"] else "http"
        route, fits = find(table, {"type": kind, "method": method, "path": path})
        assert fits, f"{method} {path} is described, but not served"
        assert operation.get("x-role") == route.needs, f"the role of {method} {path}"
        if "{kind}" not in route.path:  # the next test has the kinds
            assert path == route.path_format
        described.add((method, route.path))
    served = {
        (method, route.path)
        for route in table
        for method in ({"GET"} if isinstance(route, SocketEndpoint) else route.methods - {"HEAD"})
    }
    assert described == served


async def served_names(http, path, body):
    """The gateway lists them when it is asked for another."""
    async with http.post(path, json=body) as reply:
        message = (await reply.json())["error"]["message"]
    return set(message.partition("this server has ")[2].split(", "))


async def test_it_has_every_service_and_every_operation_of_one(config, http):
    table = {route.path for route in Gateway(config, {}, down=None).routes}
    paths = DESCRIPTION["paths"].keys() - table
    in_flow = "/api/v1/flow/{flow}/service/"
    [_, further] = DESCRIPTION["paths"][in_flow + "{kind}"]["post"]["parameters"]
    short = {path[8:] for path in paths if re.fullmatch("/api/v1/[^/]+", path)}
    long = {path.removeprefix(in_flow) for path in paths if path.startswith(in_flow)}
    assert short == long | set(further["schema"]["enum"])
    assert short == await served_names(http, "/api/v1/other", {})

    for kind in further["schema"]["enum"]:
        body = DESCRIPTION["paths"][f"/api/v1/{kind}"]["post"]["requestBody"]
        if named := body["content"]["application/json"]["schema"]["properties"].get("operation"):
            served = await served_names(http, f"/api/v1/{kind}", {"operation": "other"})
            assert set(named["enum"]) == served


def closed(schema):
    """The description allows further keys, so that it may grow. Today's replies must have none."""
    if isinstance(schema, dict):
        if schema.get("properties") and schema.get("title") != "TrustGraphReply":
            schema.setdefault("additionalProperties", False)
        schema = schema.values()
    if not isinstance(schema, str | int | float | None):
        for each in schema:
            closed(each)


def check(value, schema, components):
    Draft202012Validator(schema | {"components": components}).validate(value)


def requests_of(method, path, operation):
    """The example, whole and streamed."""
    given = [each for each in operation.get("parameters", ()) if "example" in each]
    url = path.format(**{each["name"]: each["example"] for each in given})
    query = {each["name"]: each["example"] for each in given if each["in"] == "query"}
    content = operation.get("requestBody", {}).get("content", {})
    body = next(iter(content.values()), {}).get("example")
    if not isinstance(body, dict):
        yield url, {"params": query, "data": body}
        if method == "GET":
            yield url, {"params": query | {"streaming": "true"}}
        return
    yield url, {"params": query, "json": body}
    if flag := next(iter(body.keys() & {"streaming", "stream"}), None):
        yield url, {"params": query, "json": body | {flag: False}}


async def test_every_example_runs_and_its_reply_is_as_described(http, provider):
    provider.play(answer("Final Answer: ", "fish [1]"))
    strict = deepcopy(DESCRIPTION)
    closed(strict)
    # What stores comes first, and what deletes last.
    first = {"store_document": -1, "create_key": -1}
    for method, path, operation in sorted(
        OPERATIONS, key=lambda each: first.get(each[2]["operationId"], each[0] == "DELETE")
    ):
        responses = strict["paths"][path][method.lower()]["responses"]
        if "101" in responses:
            continue
        for url, options in requests_of(method, path, operation):
            async with http.request(method, url, **options) as reply:
                text, media_type = await reply.text(), reply.content_type
            failed = reply.status != 200 or ('"error":{"type":' in text and "openapi" not in url)
            assert failed == (operation["operationId"] in NEED_MORE), (method, url, text)
            content = responses[str(reply.status)]["content"]
            if "streaming" in options["params"]:
                assert (media_type == "text/event-stream") == ("text/event-stream" in content), url
            schema = (content.get("*/*") or content[media_type])["schema"]
            if media_type == "application/json":
                check(json.loads(text), schema, strict["components"])
            elif media_type == "text/event-stream":
                event = schema.get("anyOf", [schema])[0]["properties"]["data"]["contentSchema"]
                for data in re.findall(r"^data: (\{.*)$", text, re.MULTILINE):
                    check(json.loads(data), event, strict["components"])


@pytest.mark.parametrize("stream", [False, True])
async def test_chat_replies_have_every_described_key_and_no_other(http, provider, stream):
    """The example asks a plain model, whose reply has no sources, reasoning or calls."""
    components = deepcopy(DESCRIPTION["components"])
    closed(components)
    schema = components["schemas"]["ChatCompletionChunk" if stream else "ChatCompletion"]
    place = {"filename": "otters.txt", "collection": "otters"}
    async with http.post("/api/v1/documents", params=place, data="Otters eat fish.") as reply:
        assert reply.status == 200
    seen = set()
    for model, script in {
        "openai:mock": calling("Oslo"),
        "document-rag/otters": answer("<think>Hm</think>", "Fish [1]"),
        "graph-rag/otters": answer("Fish [1]"),
        "agent/otters": answer("Thought: Easy\nFinal Answer: Fish"),
    }.items():
        provider.play(script)
        body = {"model": model, "messages": [user("What do otters eat?")], "tools": [WEATHER]}
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        async with http.post("/v1/chat/completions", json=body) as reply:
            replies = re.findall(r"^(?:data: )?(\{.*)$", await reply.text(), re.MULTILINE)
        assert replies
        for each in map(json.loads, replies):
            check(each, schema, components)
            seen |= each.keys()
    assert seen == schema["properties"].keys()
