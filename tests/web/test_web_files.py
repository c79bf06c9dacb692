import re
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from tests.support.server import Server

STATIC = Path("serve_app/web/static")


def test_the_files_are_public_under_a_strict_policy_and_nothing_else_is(config, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", "a-token-for-the-page")
    with Server(config, "llm") as server:
        for path, kind in [("/", "html"), ("/web/main.js", "javascript"), ("/web/base.css", "css")]:
            with urlopen(server.url + path) as reply:
                policy = reply.headers["content-security-policy"]
                assert reply.headers.get_content_type() == f"text/{kind}"
                assert reply.headers["x-content-type-options"] == "nosniff"
                assert policy.startswith("default-src 'none'") and "unsafe" not in policy
        for path in ["/web/missing.js", "/web/..", "/web/..%2Froutes.py", "/api/v1/collections"]:
            with pytest.raises(HTTPError) as refused:
                urlopen(server.url + path)
            assert refused.value.code in (401, 404)


def test_no_script_parses_text_as_html():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write")
    scripts = list(STATIC.glob("*.js"))
    assert scripts and [script.name for script in scripts if sinks.search(script.read_text())] == []
