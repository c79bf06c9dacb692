"""Azure OpenAI, and the serverless models of Azure AI."""

from urllib.parse import quote

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.llm.adapters.base import Opening
from serve_app.llm.adapters.chat_completions import Dialect
from serve_app.llm.vendors.access import Home, below, first_in_use, options_of, variable
from serve_app.llm.vendors.compatible import OPENAI_DIALECT, chat

_ENTRA_TOKEN = "AZURE_OPENAI_AD_TOKEN"
_TRUSTGRAPH = Home(None, ("AZURE_ENDPOINT",), ("AZURE_TOKEN",), needs_key=True)
_OPENAI = Home(
    None, ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY", _ENTRA_TOKEN), needs_key=True
)
_AI = Home(None, ("AZURE_INFERENCE_ENDPOINT",), ("AZURE_INFERENCE_CREDENTIAL",), needs_key=True)


def azure_openai(model: ModelConfig) -> Opening:
    options = options_of(model, "api_version", "token_limit_field")
    access = first_in_use(model, _OPENAI, _TRUSTGRAPH).access(model)
    version = options.get("api_version") or variable("OPENAI_API_VERSION", "AZURE_API_VERSION")
    url = access.url
    if url.path == "/":
        dated = version and version[0].isdigit()
        deployment = f"/openai/deployments/{quote(model.name, safe='')}"
        url = below(url, deployment if dated else "/openai/v1")
    if "/deployments/" in url.path:
        url = _versioned(url, version or "2024-12-01-preview")
    by_entra = access.key == variable(_ENTRA_TOKEN)
    headers = access.bearer if by_entra else {"api-key": access.key or ""}
    return chat(model, url, headers, OPENAI_DIALECT)


def azure_ai(model: ModelConfig) -> Opening:
    options = options_of(model, "api_version", "token_limit_field")
    access = first_in_use(model, _AI, _TRUSTGRAPH).access(model)
    url = access.url
    if url.path == "/" and not (url.host or "").endswith(".models.ai.azure.com"):
        url = below(url, "/openai/v1")
    if url.path.startswith("/models") or "api_version" in options:
        url = _versioned(url, options.get("api_version", "2024-05-01-preview"))
    # Some deployments on the older routes refuse `stream_options`.
    dialect = Dialect(asks_for_usage="/openai/" in url.path)
    return chat(model, url, access.bearer | {"api-key": access.key or ""}, dialect)


def _versioned(url: URL, version: str) -> URL:
    return url if "api-version" in url.query else url.update_query({"api-version": version})
