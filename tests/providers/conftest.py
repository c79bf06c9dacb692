import os
from contextlib import AsyncExitStack, aclosing

import pytest
from aiohttp.test_utils import RawTestServer

from serve_app.config import ModelConfig
from serve_app.llm.http import Http
from serve_app.llm.providers import check, open_adapter
from serve_app.requests import LlmRequest
from tests.providers.vendors import VENDORS, VendorServer, key_file

PREFIXES = ("AWS_", "AZURE_", "ANTHROPIC_", "CLAUDE_KEY", "GOOGLE_", "GEMINI_", "CLOUD_ML_", "CO_")
PREFIXES += ("COHERE_", "MISTRAL_", "OLLAMA_", "LM_", "LMSTUDIO_", "LLAMAFILE_", "VLLM_", "TGI_")


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch, tmp_path):
    """The SDKs find none of the developer's credentials, and ask no metadata service."""
    for name in list(os.environ):
        if name.startswith(PREFIXES):
            monkeypatch.delenv(name)
    for name in (
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "BOTO_CONFIG",
        "CLOUDSDK_CONFIG",
    ):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture(params=VENDORS)
def vendor(request):
    return VENDORS[request.param]


@pytest.fixture
async def far_end(vendor, monkeypatch, tmp_path):
    server = VendorServer(vendor)
    async with RawTestServer(server.handle) as listening:
        server.url, file = str(listening.make_url("")), tmp_path / "key.json"
        file.write_text(key_file(server.url))
        for name, value in vendor.variables.items():
            monkeypatch.setenv(name, value.format(url=server.url, file=file))
        yield server


@pytest.fixture
async def connect(vendor, far_end):
    """Opens the vendor's adapter with these settings, and gives a function that asks it."""

    async def connect(**settings):
        if "OWN_KEY" in vendor.variables:
            base_url = far_end.url + vendor.path.removesuffix("/chat/completions")
            settings = {"base_url": base_url, "api_key_variable": "OWN_KEY"} | settings
        model = ModelConfig(id=vendor.id, **settings)
        check(model)
        adapter = await stack.enter_async_context(open_adapter(model, http))
        return lambda **fields: adapter(
            LlmRequest(**fields if "messages" in fields else {"prompt": "Hi"} | fields)
        )

    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aclosing(Http()))
        yield connect


@pytest.fixture
async def ask(connect):
    return await connect()
