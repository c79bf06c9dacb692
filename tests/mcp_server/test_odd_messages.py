"""No message gets a server error, in either protocol."""

import json

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.mcp_server.tools import TOOLS
from tests.mcp_server.support import HEADERS, tool_call
from tests.support import odd
from tests.support.provider import answer

MODERN = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "progressToken": 1,
}
METHODS = ["initialize", "ping", "tools/list", "server/discover", "notifications/cancelled", "a"]

calls = st.one_of(
    st.tuples(st.just(name), odd.like(tool.arguments.model_json_schema()))
    for name, tool in TOOLS.items()
)
changes = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"method": st.sampled_from(METHODS)}),
    st.dictionaries(st.sampled_from(["jsonrpc", "id", "method", "params"]), odd.values, max_size=2),
)


@pytest.fixture(scope="module")
def http(zoo):
    with httpx2.Client(base_url=zoo.url, headers=HEADERS, verify=False, timeout=60) as client:
        yield client


@odd.examples(40)
@given(calls, changes, st.booleans())
def test_odd_messages(http, provider, caplog, call, change, is_modern):
    provider.play(answer("Final Answer: fish", gap=0.0))
    name, arguments = call
    message, headers = tool_call(name), {"mcp-session-id": "a"}
    message["params"] |= {"arguments": arguments, "_meta": META if is_modern else {}}
    message |= change
    if is_modern:
        method = message["method"] if message["method"] in METHODS else "tools/call"
        headers |= {"mcp-protocol-version": MODERN, "mcp-method": method, "mcp-name": name}
    reply = http.post("/mcp", content=json.dumps(message), headers=headers)
    assert reply.status_code < 500
    assert reply.status_code == 202 or '"jsonrpc":"2.0"' in reply.text
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
