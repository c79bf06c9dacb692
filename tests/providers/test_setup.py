"""Where each model's requests would go, and with which key. Nothing here is sent."""

import json
from types import SimpleNamespace

import pytest

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.providers import check, open_adapter
from serve_app.llm.refusals import ProviderError
from serve_app.requests import LlmRequest
from tests.providers.vendors import AWS, VENDORS

CHAT = "/chat/completions"
GEMINI = f"https://generativelanguage.googleapis.com/v1beta/openai{CHAT}"
COHERE = f"https://api.cohere.ai/compatibility/v1{CHAT}"
AZURE = "https://r.openai.azure.com"
USUAL_KEYS = [
    ("openai", f"https://api.openai.com/v1{CHAT}", "OPENAI_API_KEY OPENAI_TOKEN"),
    ("anthropic", "https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY CLAUDE_KEY"),
    ("google", GEMINI, "GOOGLE_API_KEY GEMINI_API_KEY GOOGLE_AI_STUDIO_KEY"),
    ("mistral", f"https://api.mistral.ai/v1{CHAT}", "MISTRAL_API_KEY MISTRAL_TOKEN"),
    ("cohere", COHERE, "CO_API_KEY COHERE_API_KEY COHERE_KEY"),
    ("ollama", "http://127.0.0.1:11434/api/chat", "OLLAMA_API_KEY"),
    ("lmstudio", f"http://127.0.0.1:1234/v1{CHAT}", "LM_API_TOKEN"),
    ("vllm", f"http://127.0.0.1:8000/v1{CHAT}", "VLLM_API_KEY"),
    (
        "bedrock",
        "https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse-stream",
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
]


@pytest.fixture
def export(monkeypatch):
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.fixture
def every_key(export):
    """Each key's value is the name of its variable."""
    export(**{name: name for *_, names in USUAL_KEYS for name in names.split()}, **AWS)
    export(AWS_REGION="eu-west-1", GOOGLE_CLOUD_PROJECT="river", OPENAI_ORG_ID="org")
    export(AZURE_OPENAI_API_KEY="azure", AZURE_OPENAI_ENDPOINT=AZURE)
    export(AZURE_TOKEN="serverless", AZURE_ENDPOINT="https://h.eu.models.ai.azure.com")


async def planned(model_id, request=None, **settings):
    """The endpoint and the body of a request."""
    recorder = SimpleNamespace(stream=lambda endpoint, body, parser: (endpoint, body))
    async with open_adapter(ModelConfig(id=model_id, **settings), recorder) as adapter:
        return adapter(LlmRequest(prompt="Hi", **request or {}))


@pytest.mark.parametrize(("provider", "url", "names"), USUAL_KEYS)
async def test_each_vendor_gets_its_own_key(provider, url, names, every_key, monkeypatch):
    for name in names.split():
        endpoint, _ = await planned(f"{provider}:m")
        assert (str(endpoint.url), endpoint.headers["authorization"]) == (url, f"Bearer {name}")
        monkeypatch.delenv(name)


async def test_no_key_goes_to_an_address_from_the_config(vendor, every_key, export):
    elsewhere = {"base_url": "http://127.0.0.1:9/v1"}
    if vendor.id.startswith("azure"):
        with pytest.raises(SetupError, match="api_key_variable"):
            await planned(vendor.id, **elsewhere)
    else:
        endpoint, _ = await planned(vendor.id, **elsewhere)
        assert (endpoint.headers.keys() - {"anthropic-version"}, endpoint.sign) == (set(), None)
    export(MINE=" my-key\n")
    endpoint, _ = await planned(vendor.id, api_key_variable="MINE", **elsewhere)
    assert {"my-key", "Bearer my-key"} & set(endpoint.headers.values())


@pytest.mark.parametrize(
    ("model_id", "variables", "url"),
    [
        ("azure-openai:m", {"AZURE_ENDPOINT": AZURE}, f"{AZURE}/openai/v1{CHAT}"),
        (
            "azure-openai:m",
            {"AZURE_ENDPOINT": AZURE, "AZURE_API_VERSION": "2025-01-01"},
            f"{AZURE}/openai/deployments/m{CHAT}?api-version=2025-01-01",
        ),
        ("azure-ai:m", {"AZURE_ENDPOINT": AZURE}, f"{AZURE}/openai/v1{CHAT}"),
        (
            "azure-ai:m",
            {"AZURE_ENDPOINT": f"{AZURE}/models{CHAT}?api-version=1"},
            f"{AZURE}/models{CHAT}?api-version=1",
        ),
        ("ollama:m", {"OLLAMA_HOST": "0.0.0.0"}, "http://127.0.0.1:11434/api/chat"),
        ("ollama:m", {"OLLAMA_HOST": ":99"}, "http://127.0.0.1:99/api/chat"),
        ("ollama:m", {"OLLAMA_HOST": "[::1]"}, "http://[::1]:11434/api/chat"),
        ("ollama:m", {"OLLAMA_HOST": "https://box/v1/"}, "https://box/api/chat"),
        ("llamafile:m", {}, f"http://127.0.0.1:8080/v1{CHAT}"),
    ],
)
async def test_addresses_as_people_write_them(model_id, variables, url, export):
    export(AZURE_TOKEN="key", **variables)
    assert str((await planned(model_id))[0].url) == url


@pytest.mark.parametrize(
    ("region", "host"),
    [
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us-central1", "us-central1-aiplatform.googleapis.com"),
    ],
)
async def test_vertex_has_a_host_for_each_region(region, host, export):
    export(TOKEN="token")
    options = {"project": "p", "region": region}
    endpoint, body = await planned("vertex:gemini-3", api_key_variable="TOKEN", options=options)
    assert str(endpoint.url).startswith(f"https://{host}/v1/projects/p/locations/{region}/")
    assert body["model"] == "google/gemini-3"


async def test_azure_keys_stay_with_their_endpoints(every_key, monkeypatch):
    assert (await planned("azure-openai:m"))[0].headers == {"api-key": "azure"}
    assert (await planned("azure-ai:m"))[0].headers["api-key"] == "serverless"
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    with pytest.raises(SetupError, match="set AZURE_OPENAI_API_KEY"):
        await planned("azure-openai:m")
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "entra")
    assert (await planned("azure-openai:m"))[0].headers == {"authorization": "Bearer entra"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"id": "openai:m"}, "set OPENAI_API_KEY"),
        ({"id": "anthropic:m"}, "set ANTHROPIC_API_KEY"),
        ({"id": "azure-ai:m"}, "set AZURE_INFERENCE_ENDPOINT"),
        ({"id": "tgi:m"}, "set TGI_BASE_URL"),
        ({"id": "bedrock:m"}, "set AWS_REGION"),
        ({"id": "bedrock:m", "options": {"profile": "lost"}}, r"\(lost\) could not be found"),
        ({"id": "vertex:m", "options": {"region": "a.b/"}}, "region"),
        ({"id": "vertex:m", "options": {"credentials_file": "private.json"}}, "full path"),
        ({"id": "vllm:m", "base_url": "box:8000"}, "must start with http"),
        ({"id": "vllm:m", "base_url": "http://box:99999"}, "must start with http"),
        ({"id": "vllm:m", "api_key_variable": "UNSET"}, "set UNSET"),
        ({"id": "vllm:m", "api_key_variable": "TWO_LINES"}, "character"),
        ({"id": "nobody:m"}, "unknown provider 'nobody'; use .*bedrock"),
    ],
)
def test_what_is_missing_is_named(settings, words, export):
    export(TWO_LINES="a\nb")
    with pytest.raises(SetupError, match=words):
        check(ModelConfig(**settings))


@pytest.mark.parametrize("key", ["sk-proj-Secret1", "gsk_Secret1"])
def test_a_key_given_in_place_of_its_variable_is_not_shown(key):
    with pytest.raises(SetupError, match="name of a variable") as raised:
        check(ModelConfig(id="openai:m", api_key_variable=key))
    assert "Secret" not in str(raised.value)


@pytest.mark.parametrize("model_id", ["local:m", *(vendor.id for vendor in VENDORS.values())])
def test_an_unknown_option_is_named(model_id):
    with pytest.raises(SetupError, match="has no option 'regoin'"):
        check(ModelConfig(id=model_id, options={"regoin": "eu"}))


async def test_openai_itself_gets_the_newer_name_of_the_limit(every_key):
    limit, elsewhere = {"max_tokens": 5}, {"base_url": "http://127.0.0.1:9"}
    newer = {"options": {"token_limit_field": "max_completion_tokens"}}
    assert (await planned("openai:m", limit))[1]["max_completion_tokens"] == 5
    assert (await planned("openai:m", limit, **elsewhere))[1]["max_tokens"] == 5
    assert (await planned("openai:m", limit, **elsewhere, **newer))[1]["max_completion_tokens"] == 5


async def test_extra_body_is_above_the_defaults_and_below_the_request():
    extra = {"options": {"num_ctx": 99, "temperature": 1, "seed": 4}, "think": False, "shift": None}
    _, body = await planned("ollama:m", {"temperature": 0}, extra_body=extra)
    assert body["options"] == {"num_ctx": 99, "temperature": 0, "seed": 4}
    assert (body["think"], "shift" in body) == (False, False)
    assert (await planned("ollama:m", extra_body=extra))[1]["options"]["temperature"] == 1


async def test_ollama_refuses_a_choice_that_it_would_ignore():
    with pytest.raises(ProviderError, match="required"):
        await planned("ollama:m", {"tools": [{"name": "f"}], "tool_choice": "required"})


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
@pytest.mark.parametrize("inner", [{"type": "object"}, {}, {"$ref": "#/definitions/a"}, True])
async def test_a_schema_with_no_strict_form_is_asked_for_in_words(provider, inner, every_key):
    schema = {"type": "object", "properties": {"anything": inner}}
    _, body = await planned(f"{provider}:m", {"json_schema": schema})
    assert "anything" in json.dumps(body["system"])
    assert not {"output_config", "outputConfig"} & set(body)
