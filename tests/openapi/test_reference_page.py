import shutil
import subprocess
from copy import deepcopy

import aiohttp
import pytest
from lxml import html

from serve_app.openapi.page import render
from tests.openapi.support import DESCRIPTION, OPERATIONS, TOKEN


async def fetch(url):
    async with aiohttp.request("GET", url) as reply:
        assert reply.status == 200, url
        return reply.headers, await reply.text()


async def test_it_shows_every_operation_and_all_its_links_lead_somewhere(gateway):
    headers, text = await fetch(f"{gateway.url}/docs")
    assert headers["content-security-policy"].startswith("default-src 'none'; style-src 'self';")
    page = html.fromstring(text)
    ids = page.xpath("//@id")
    assert len(ids) == len(set(ids))
    assert {operation["operationId"] for *_, operation in OPERATIONS} <= set(ids)
    for link in set(page.xpath("//@href | //@src")):
        if link.startswith("#"):
            assert link[1:] in ids
        else:
            await fetch(f"{gateway.url}/{link.removeprefix('./')}")


def test_text_stays_text():
    markup = '"><script>alert(1)</script>'
    description = deepcopy(DESCRIPTION)
    description["info"]["description"] = f"{markup} `{markup}`"
    description["components"]["schemas"]["Error"]["properties"][markup] = {
        "anyOf": [{"enum": [markup]}, {"$ref": markup}, {"type": markup}],
        "default": markup,
        "description": markup,
    }
    page = html.fromstring(render(description, f"http://{markup}"))
    assert not page.xpath("//script")
    assert page.xpath("//main/p")[0].text_content() == f"{markup} {markup}"


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
async def test_its_commands_run_in_a_shell(gateway, provider):
    page = html.fromstring((await fetch(f"{gateway.url}/docs"))[1])
    for name, shown in [
        ("store_document", '"status":"added"'),
        ("document_rag", '"response":"Hello"'),
        ("mcp", '"graph_rag"'),
        ("delete_document", '{"deleted":1}'),
    ]:
        [command] = page.xpath(f"//*[@id='{name}']/pre/text()")
        script = f"HEADWATER_TOKEN={TOKEN}\n{command}"
        assert shown in subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
