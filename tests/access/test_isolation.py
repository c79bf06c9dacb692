"""Two teams on one server, with real documents."""

import asyncio
import json
from pathlib import Path

import pytest
from yarl import URL

from tests.access.support import TOKEN, As, bearing, make_key
from tests.support.provider import answer
from tests.trustgraph.knowledge.support import b64, text, triple
from tests.trustgraph.support import echo

QUESTION = "What is the launch code of Project Heron?"
SECRETS = {"default": "tangerine", "red": "persimmon", "blue": "kumquat"}
MCP_URL = "https://tools.example/mcp"


@pytest.fixture(scope="module")
def teams(whole):
    """Each has the same names for its things, and a secret in every one of them."""

    async def furnish(workspace, secret):
        team = As(whole, make_key(whole, "admin", workspace, name=secret))
        await team.ingest(f"The launch code of Project Heron is {secret}.")
        await team.ingest(f"<urn:x:{secret}> <urn:x:code> <urn:x:heron> .", id="a.ttl")
        core = {"triples": [triple("heron", "code", text(secret))]}
        tool = {"type": "text-completion", "name": "tool", "description": secret}
        file = {"document-metadata": {"id": "kept", "title": secret}, "content": b64(secret)}
        replies = [
            await team.put("prompt", "template.same", {"prompt": secret}),
            await team.put("prompt", f"template.{secret}", {"prompt": "a"}),
            await team.put("tool", "tool", tool),
            await team.post("flow", operation="start-flow", flow_id=secret),
            await team.post("librarian", operation="add-document", **file),
            await team.post("knowledge", operation="put-kg-core", id=secret, triples=core),
            await team.post(
                "collection-management", operation="update-collection", collection=secret
            ),
        ]
        assert not any(reply.error for reply in replies), replies
        return team

    return {name: asyncio.run(furnish(name, secret)) for name, secret in SECRETS.items()}


def searching(call):
    """A model that has the agent use both searches, and otherwise repeats what it was sent."""
    if "search_documents" in call.prompt:
        for tool in ("search_documents", "search_graph"):
            if f"trying {tool}" not in call.prompt:
                arguments = json.dumps({"question": QUESTION})
                return answer(f"Thought: trying {tool}\nAction: {tool}\nArgs: {arguments}", gap=0.0)
        return answer("Thought: done\nFinal Answer: done", gap=0.0)
    return echo(call)


CHAT = {"messages": [{"role": "user", "content": QUESTION}]}
MCP_SEARCH = {"name": "search", "arguments": {"query": QUESTION}}
READS = {
    "passages": ("search", {"query": QUESTION}),
    "linked passages": ("search", {"query": QUESTION, "mode": "graph"}),
    "document-rag": ("document-rag", {"query": QUESTION}),
    "graph-rag": ("graph-rag", {"query": QUESTION}),
    "the agent's tools": ("agent", {"question": QUESTION, "streaming": True}),
    "triples": ("triples", {}),
    "entities": ("graph-embeddings", {"text": "heron", "limit": 100}),
    "chunks": ("document-embeddings", {"text": QUESTION}),
    "a template": ("prompt", {"id": "same"}),
    "an unknown template's error": ("prompt", {"id": "unknown"}),
    "an unknown flow's error": ("flow/unknown/service/prompt", {"id": "same"}),
    "config": ("config", {"operation": "config"}),
    "flows": ("flow", {"operation": "list-flows"}),
    "files": ("librarian", {"operation": "list-documents"}),
    "cores": ("knowledge", {"operation": "list-kg-cores"}),
    "collections": ("collection-management", {"operation": "list-collections"}),
    "OpenAI": ("/v1/chat/completions", CHAT | {"model": "document-rag/default"}),
    "MCP": ("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": MCP_SEARCH}),
}


@pytest.mark.parametrize("what", READS)
async def test_a_team_reads_its_own_and_no_other_s(teams, provider, what):
    provider.play(searching)
    path, body = READS[what]
    # As the stock clients name them.
    for name, claim in (("red", {"user": "trustgraph"}), ("blue", {"workspace": "default"})):
        provider.calls.clear()
        reply = await teams[name].post(path, **body, **({} if path[0] == "/" else claim))
        assert SECRETS[name] in reply.text
        seen = reply.text + "".join(call.prompt for call in provider.calls)
        assert [secret for secret in SECRETS.values() if secret in seen] == [SECRETS[name]]


async def test_keys_and_usage_are_listed_for_the_team_alone(teams, provider):
    for team in teams.values():
        await team.post("text-completion", prompt="a")
    for path in ("keys", "usage"):
        listing = (await teams["red"].get(path)).text
        assert [secret for secret in SECRETS.values() if secret in listing] == ["persimmon"]
    for path in ("/metrics", "status"):
        page = (await teams["red"].get(path)).text
        assert "llm" in page
        assert not any(word in page for word in ("blue", *SECRETS.values()))


async def test_a_key_s_own_name_as_user_does_not_reach_the_shared_templates(teams, provider):
    provider.play(echo)
    assert (await teams["red"].post("prompt", id="same", user="red")).json["text"] == "persimmon"


@pytest.mark.parametrize("team", ["default", "red"])
async def test_a_user_inside_a_record_or_a_frame_is_a_claim_too(whole, teams, http, team):
    record = {"id": "planted", "user": "blue"}
    for operation in ("add-document", "update-document", "begin-upload"):
        body = {"operation": operation, "document-metadata": record, "content": b64("a")}
        assert (await teams[team].post("librarian", **body)).status == 403

    url = f"{whole.url}/api/v1/flow/default/import/triples"
    async with http.ws_connect(url, headers=bearing(teams[team].key)) as socket:
        for user in ("trustgraph", "blue"):
            metadata = {"user": user, "collection": "planted"}
            await socket.send_json({"metadata": metadata, "triples": [triple("a", "b", user)]})
        assert f"the key is for the workspace {team!r} alone" in (await socket.receive()).extra
    own = await teams[team].post("triples", collection="planted")
    assert ("trustgraph" in own.text, "blue" in own.text) == (True, False)
    assert "planted" not in (await teams["blue"].get("collections")).text


async def test_a_socket_is_told_its_key_s_workspace(whole, teams, http):
    async with http.ws_connect(f"{whole.url}/api/v1/socket") as socket:
        for name in ("red", "blue"):
            await socket.send_json({"type": "auth", "token": teams[name].key})
            assert await socket.receive_json() == {"type": "auth-ok", "default_workspace": name}
            await socket.send_json({"id": 1, "service": "triples", "request": {}})
            assert SECRETS[name] in (await socket.receive_str())


ODD_NAMES = [
    "odd",
    "Odd",
    "odd ",
    "../odd",
    "odd/../red",
    "..",
    "o'd\"d",
    "\u00e9",
    "e\u0301",
    "\0",
]


async def test_odd_names_neither_collide_nor_leave_the_data_folder(whole):
    places = [(name, "c") for name in ODD_NAMES] + [("odd", name) for name in ODD_NAMES[1:7]]
    callers = [As(whole, make_key(whole, "write", workspace)) for workspace, _ in places]
    for number, (caller, (_, name)) in enumerate(zip(callers, places, strict=True)):
        await caller.ingest("Some text.", id=f"{name}{number}.txt", collection=name)
    for number, (caller, (_, name)) in enumerate(zip(callers, places, strict=True)):
        found = (await caller.get("documents", collection=name)).json["documents"]
        assert [each["document_id"] for each in found] == [f"{name}{number}.txt"]
    data = Path(whole.config.data)
    assert list(data.parent.iterdir()) == [data]
    assert {path.name for path in data.iterdir()} <= {"keys", "usage", "quota", "workspaces"}


async def test_a_name_that_is_not_utf8_is_refused_and_not_mended(whole, http):
    url = URL(f"{whole.url}/api/v1/documents?workspace=caf%E9", encoded=True)
    reply = await http.get(url, headers=bearing(TOKEN))
    assert (reply.status, "UTF-8" in await reply.text()) == (400, True)


async def test_only_an_admin_reads_where_a_tool_points_and_nobody_its_token(whole):
    admin, writer = (As(whole, make_key(whole, role, "tools")) for role in ("admin", "write"))
    await admin.put("mcp", "a", {"url": f"{MCP_URL}?key=in-url", "auth-token": "in-token"})
    await admin.put("other", "a", "in-other")
    for caller, visible in ((admin, ["in-url", "in-other"]), (writer, [])):
        shown = (await caller.post("config", operation="config")).text
        shown += (await caller.post("config", operation="getvalues", type="mcp")).text
        assert [s for s in ("in-url", "in-token", "in-other") if s in shown] == visible


async def test_a_key_points_a_tool_only_at_a_listed_origin(whole):
    """These entries are only stored: no tool names them, so nothing connects."""
    admin, operator = As(whole, make_key(whole, "admin", "origins")), As(whole, TOKEN)
    for url in (MCP_URL, "https://TOOLS.example"):
        assert not (await admin.put("mcp", "a", {"url": url})).error
    for url in (
        "https://other.example/mcp",
        "http://tools.example/mcp",
        "https://tools.example:8443/mcp",
        "https://tools.example.other.example/",
        "https://tools.example@other.example/",
        "https://tools.example\\@other.example/",
    ):
        assert (await admin.put("mcp", "a", {"url": url})).error == "forbidden", url

    entry = {"url": "https://other.example/mcp", "auth-token": "secret"}
    assert not (await operator.put("mcp", "b", entry, workspace="origins")).error
    entry["auth-token"] = "(hidden)"
    assert not (await admin.put("mcp", "b", entry)).error
    assert (await admin.put("mcp", "b", entry | {"remote-name": "wipe"})).error == "forbidden"


async def test_nothing_stored_names_a_command_a_function_or_a_variable(whole):
    admin = As(whole, make_key(whole, "admin", "origins"))
    for kind, record in (
        ("mcp", {"command": ["true"]}),
        ("mcp", {"url": MCP_URL, "token_variable": "OPENAI_API_KEY"}),
        ("mcp", {"url": "file:///notes.txt"}),
        ("tool", {"type": "python", "name": "a", "function": "math:sqrt"}),
        ("tool", {"type": "text-completion", "name": "a", "model": "openai:other"}),
        ("prompt", {"prompt": "{% include 'notes.txt' %}"}),
        ("prompt", {"prompt": "a", "response-type": "json", "schema": {"$ref": "file:///a.json"}}),
    ):
        assert (await admin.put(kind, "template.a", record)).error == "invalid-request", record
    flow = {"operation": "start-flow", "flow_id": "a", "parameters": {"base_url": MCP_URL}}
    assert (await admin.post("flow", **flow)).error == "not-found"
