import aiohttp
import pytest

from tests.support.server import Server


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed", "words"),
    [
        ("GET", "/api/v1/export-core?id=a", 404, None, "export-core: it is not served"),
        ("GET", "/api/v1/config", 405, "POST", "takes POST, not GET"),
        ("GET", "/api/v1/flow/default/service/agent", 405, "POST", "takes POST, not GET"),
        ("PUT", "/api/v1/documents", 405, "DELETE, GET, HEAD, POST", "not PUT"),
        ("POST", "/healthz", 405, "GET, HEAD", "not POST"),
    ],
)
async def test_a_wrong_method_gets_a_json_error(config, method, path, status, allowed, words):
    with Server(config, "llm") as server:
        async with aiohttp.request(method, server.url + path) as reply:
            assert (reply.status, reply.headers.get("allow")) == (status, allowed)
            assert words in (await reply.json())["error"]["message"]
