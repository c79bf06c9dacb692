"""The vendors that speak Chat Completions and take a plain key."""

import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.adapters.base import Opening, given
from serve_app.llm.adapters.chat_completions import ChatCompletions, Dialect
from serve_app.llm.http import Endpoint
from serve_app.llm.vendors.access import Home, below, options_of, variable, web_address

CHAT_PATH = "/chat/completions"
# OpenAI's reasoning models refuse the older name, and many other servers ignore the newer.
OPENAI_DIALECT = Dialect(token_limit_field="max_completion_tokens")
GEMINI_DIALECT = Dialect(signs_calls=True)


def chat(model: ModelConfig, url: URL, headers: Mapping[str, str], dialect: Dialect) -> Opening:
    limit = str(model.options.get("token_limit_field", dialect.token_limit_field))
    if limit not in ("max_tokens", "max_completion_tokens"):
        raise SetupError(f"token_limit_field of {model.id} is max_tokens or max_completion_tokens")
    endpoint = Endpoint(url if url.path.endswith(CHAT_PATH) else below(url, CHAT_PATH), headers)
    return nullcontext(ChatCompletions(model, endpoint, replace(dialect, token_limit_field=limit)))


@dataclass(frozen=True)
class Profile:
    home: Home
    dialect: Dialect = field(default_factory=Dialect)

    def __call__(self, model: ModelConfig) -> Opening:
        options_of(model)
        access = self.home.access(model)
        return chat(model, access.url, access.bearer, self.dialect)


def _hosted(url: str, *key_variables: str) -> Home:
    return Home(url, (), key_variables, needs_key=True)


def _own_server(port: int, url_variable: str, *key_variables: str) -> Home:
    return Home(f"http://127.0.0.1:{port}", (url_variable,), key_variables, read_url=_with_v1)


def _with_v1(text: str) -> URL:
    url = web_address(text)
    return below(url, "/v1") if url.path == "/" else url


_OPENAI = Home(
    "https://api.openai.com/v1",
    ("OPENAI_BASE_URL",),
    ("OPENAI_API_KEY", "OPENAI_TOKEN"),
    needs_key=True,
)


def openai(model: ModelConfig) -> Opening:
    options_of(model, "token_limit_field")
    api = openai_endpoint(model, "")
    genuine = f".{api.url.host}".endswith((".api.openai.com", ".openai.azure.com"))
    return chat(model, api.url, api.headers, OPENAI_DIALECT if genuine else Dialect())


def openai_endpoint(model: ModelConfig, path: str) -> Endpoint:
    """Any route of OpenAI's API, or of the server that stands in for it."""
    access = _OPENAI.access(model)
    names = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
    account = given(**{header: variable(name) for header, name in names.items() if access.usual})
    return Endpoint(below(access.url, path), access.bearer | account)


PROFILES = {
    "google": Profile(
        _hosted(
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GOOGLE_API_KEY",
            "GEMINI_API_KEY",
            "GOOGLE_AI_STUDIO_KEY",
        ),
        GEMINI_DIALECT,
    ),
    "mistral": Profile(
        _hosted("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "MISTRAL_TOKEN"),
        Dialect(asks_for_usage=False, call_id=re.compile(r"[A-Za-z0-9]{9}")),
    ),
    "cohere": Profile(
        _hosted(
            "https://api.cohere.ai/compatibility/v1", "CO_API_KEY", "COHERE_API_KEY", "COHERE_KEY"
        ),
        Dialect(response_format=lambda schema: {"type": "json_object", "schema": schema}),
    ),
    "lmstudio": Profile(_own_server(1234, "LMSTUDIO_URL", "LM_API_TOKEN")),
    "llamafile": Profile(_own_server(8080, "LLAMAFILE_URL")),
    "vllm": Profile(_own_server(8000, "VLLM_BASE_URL", "VLLM_API_KEY")),
    "tgi": Profile(
        Home(None, ("TGI_BASE_URL",), read_url=_with_v1),
        Dialect(response_format=lambda schema: {"type": "json_object", "value": schema}),
    ),
}
