"""Every route and every operation, against every kind of caller."""

import re
from typing import get_args

import aiohttp
import pytest

from serve_app.access import guard
from serve_app.access.identity import ROLES, admitted
from serve_app.access.keyring import Keyring
from serve_app.access.keys import KeyStore
from serve_app.gateway.routing import Endpoint, SocketEndpoint
from serve_app.knowledge.requests import RecordRequest
from serve_app.requests import Caller, Guest, IngestRequest, LibraryTask, ListRequest
from serve_app.service import collect
from serve_app.trustgraph import config_service, flow_service
from serve_app.trustgraph.knowledge import collections, cores, librarian
from serve_app.trustgraph.requests import KINDS
from tests.access.support import TOKEN, As, bearing, make_key
from tests.support.wire import all_of

# Written out, so that a new route fails here until somebody has said who may call it.
NEEDS = {
    None: "GET /healthz, GET /, GET /web/{name}, GET /openapi.json, GET /docs, GET /docs.css",
    "ask": "GET /api/v1/models, GET /api/v1/usage, POST /api/v1/search, GET /api/v1/documents,"
    " GET /api/v1/collections, POST /api/v1/{kind}, POST /api/v1/flow/{flow}/service/{kind},"
    " SOCKET /api/v1/socket, POST /mcp, POST /v1/chat/completions, POST /v1/embeddings,"
    " GET /v1/models, GET /v1/models/{model:any_text}",
    "write": "POST /api/v1/documents, DELETE /api/v1/documents, DELETE /api/v1/collections,"
    " POST /api/v1/import-core, SOCKET /api/v1/flow/{flow}/import/{kind}",
    "admin": "GET /metrics, GET /api/v1/status, GET /api/v1/keys, POST /api/v1/keys,"
    " DELETE /api/v1/keys",
}
ROUTES = {route: role for role, routes in NEEDS.items() for route in routes.split(", ")}
FILLERS = {"flow": "default", "kind": "triples", "name": "base.css", "model": "openai:mock"}
OPERATIONS = {
    "config": [*config_service._READS, *config_service._WRITES],
    "flow": flow_service.OPERATIONS,
    "librarian": librarian.OPERATIONS,
    "collection-management": collections.OPERATIONS,
    "knowledge": cores.OPERATIONS,
}


@pytest.fixture(scope="module")
def keys(whole):
    keys = {role: make_key(whole, role, "matrix")["key"] for role in ROLES}
    revoked = make_key(whole, "admin", "matrix")
    KeyStore(whole.config.data).revoke(revoked["id"])
    forged = keys["admin"][:-1] + ("1" if keys["admin"].endswith("0") else "0")
    return keys | {"none": None, "wrong": "wrong", "forged": forged, "revoked": revoked["key"]}


def test_the_table_is_the_gateway_s(whole):
    served = {}
    for route in whole.gateway.routes:
        assert type(route) in (Endpoint, SocketEndpoint)
        methods = route.methods - {"HEAD"} if type(route) is Endpoint else ["SOCKET"]
        served |= {f"{method} {route.path}": route.needs for method in methods}
    assert served == ROUTES


async def refusal(http, url, route, key, **query):
    """401, 403, or None for a caller who got past the checks."""
    method, path = route.split()
    url += re.sub(r"{(\w+).*?}", lambda found: FILLERS[found[1]], path)
    options = {"headers": bearing(key), "params": query}
    if method != "SOCKET":
        async with http.request(method, url, json={}, **options) as response:
            assert response.status < 500
            return response.status if response.status in (401, 403) else None
    try:
        async with http.ws_connect(url, **options) as socket:
            if path == "/api/v1/socket":
                await socket.send_json({"id": 1, "service": "triples", "request": {}} | query)
                code = (await socket.receive_json()).get("error", {}).get("code")
                return {"unauthorized": 401, "forbidden": 403}.get(code)
    except aiohttp.WSServerHandshakeError as error:
        return error.status


@pytest.mark.parametrize("route", ROUTES)
async def test_a_route_admits_its_roles_alone(whole, http, keys, route):
    needs = ROUTES[route]
    expected = dict.fromkeys(keys, needs and 401)
    for role in ROLES:
        expected[role] = 403 if needs and ROLES.index(role) < ROLES.index(needs) else None
    assert {who: await refusal(http, whole.url, route, keys[who]) for who in keys} == expected
    for key, expected in ((keys["admin"], needs and 403), (TOKEN, None)):
        assert await refusal(http, whole.url, route, key, workspace="other") == expected


async def test_what_is_not_served_is_told_only_to_a_caller_with_a_key(whole, keys):
    for method, path, status in (("GET", "/nothing", 404), ("PUT", "documents", 405)):
        assert (await As(whole, None).send(method, path)).status == 401
        assert (await As(whole, keys["ask"]).send(method, path)).status == status


async def test_an_unknown_path_under_v1_is_refused_in_openai_s_format(whole, keys):
    reply = await As(whole, keys["ask"]).post("/v1/nothing")
    assert (reply.status, reply.json["error"]["param"]) == (404, None)


def calls_of(server):
    further = server.gateway._edge._further
    return [(kind, op) for kind in (*KINDS, *further) for op in OPERATIONS.get(kind, [None])]


def least_role(kind, operation):
    """By the name alone, and so apart from the product's own table."""
    if operation is None:
        return "write" if kind.endswith("-load") else "ask"
    if re.match("get|list|config|stream", operation) and "upload" not in operation:
        return "ask"
    return "admin" if kind in ("config", "flow") else "write"


@pytest.mark.parametrize("role", ROLES)
async def test_an_operation_admits_its_roles_alone(whole, http, keys, role):
    headers = bearing(keys[role])
    async with http.ws_connect(f"{whole.url}/api/v1/socket", headers=headers) as socket:
        for kind, operation in calls_of(whole):
            allowed = ROLES.index(role) >= ROLES.index(least_role(kind, operation))
            body = {"operation": operation}
            reply = await http.post(f"{whole.url}/api/v1/{kind}", json=body, headers=headers)
            assert (reply.status != 403) == allowed, (kind, operation)
            await socket.send_json({"id": 1, "service": kind, "request": body})
            code = (await socket.receive_json()).get("error", {}).get("code")
            assert (code != "forbidden") == allowed, (kind, operation)
            assert code != "internal"


@pytest.mark.parametrize(
    "claim",
    [{"workspace": "other"}, {"user": "other"}, {"workspace": "matrix", "user": "Matrix"}],
    ids=str,
)
async def test_no_operation_takes_another_workspace_in_its_body(whole, http, keys, claim):
    for kind, operation in [*calls_of(whole), ("search", None), ("keys", None)]:
        body = {"operation": operation, "query": "a"} | claim
        url = f"{whole.url}/api/v1/{kind}"
        reply = await http.post(url, json=body, headers=bearing(keys["admin"]))
        assert reply.status == 403, (kind, operation)


def test_every_request_to_the_library_has_been_given_a_role():
    class New(LibraryTask):
        pass

    assert guard.role_for(New()) == "admin"
    for kind in set(LibraryTask.__subclasses__()) - {New, RecordRequest}:
        assert guard.role_for(kind.model_construct()) != "admin", kind
    actions = get_args(RecordRequest.model_fields["action"].annotation)
    roles = {a: guard.role_for(RecordRequest(shelf="files", action=a)) for a in actions}
    assert [action for action in roles if roles[action] == "ask"] == ["list", "get"]


async def test_a_door_that_forgets_its_checks_gets_nothing_from_the_services(whole):
    keyring, reached = Keyring(whole.config.data), []
    library = guard.guarded({"library": lambda *call: reached.append(call)}, keyring)["library"]
    with pytest.raises(LookupError):
        await collect(library(ListRequest(), Caller()))
    admitted.set(await keyring.find(make_key(whole, "ask", "matrix")["key"]))
    ingest = IngestRequest(document_id="a", filename="a.txt", content=b"a")
    for request, caller in (
        (ingest, Caller(workspace="matrix")),
        (ListRequest(), Caller()),
        (ListRequest(), Guest(workspace="matrix")),
    ):
        assert [event.code for event in await all_of(library(request, caller))] == ["forbidden"]
    assert not reached
    await keyring.aclose()
