"""Gemini and Claude on Vertex AI."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.adapters import schemas
from serve_app.llm.adapters.base import Adapter, Opening
from serve_app.llm.adapters.chat_completions import ChatCompletions
from serve_app.llm.adapters.messages import Messages
from serve_app.llm.http import Endpoint, Signer
from serve_app.llm.refusals import ProviderError, explain
from serve_app.llm.vendors.access import Access, Home, below, options_of, variable
from serve_app.llm.vendors.compatible import CHAT_PATH, GEMINI_DIALECT
from serve_app.llm.vendors.renewal import Renewed

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_TOKEN_SECONDS = 20


def _is_claude(model: ModelConfig) -> bool:
    return model.name.startswith("claude")


def vertex(model: ModelConfig) -> Opening:
    options = options_of(model, "project", "region", "credentials_file", "api_version")

    def setting(option: str, for_google: str, for_claude: str) -> str | None:
        names = (for_claude, for_google) if _is_claude(model) else (for_google, for_claude)
        return options.get(option) or variable(*names)

    project = setting("project", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
    region = setting("region", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise SetupError(f"the region of {model.id} must be a name such as us-central1")
    host = f"{region}-aiplatform.googleapis.com".removeprefix("global-")
    if region in ("us", "eu"):
        host = f"aiplatform.{region}.rep.googleapis.com"
    url_variable = "ANTHROPIC_VERTEX_BASE_URL" if _is_claude(model) else "GOOGLE_VERTEX_BASE_URL"
    access = Home(f"https://{host}", (url_variable,)).access(model)
    key_file = options.get("credentials_file")
    signs = not access.key and (access.usual or bool(key_file))
    if signs and (path := key_file or variable(_KEY_FILE)):
        key_file = str(Path(path).expanduser())
        if not (Path(key_file).is_absolute() and Path(key_file).is_file()):
            raise SetupError(f"{model.id} needs the full path of a key file, which {path} is not")
    if not (project or signs):
        raise _no_project(model)
    return _open(model, access, project, region, signs, key_file)


def _no_project(model: ModelConfig) -> SetupError:
    return SetupError(f"{model.id} needs a project: set GOOGLE_CLOUD_PROJECT")


@asynccontextmanager
async def _open(
    model: ModelConfig,
    access: Access,
    project: str | None,
    region: str,
    signs: bool,
    key_file: str | None,
) -> AsyncIterator[Adapter]:
    async with AsyncExitStack() as stack:
        sign = None
        if signs:
            credentials, its_project = await asyncio.to_thread(_credentials, model, key_file)
            project = project or its_project
            sign = await stack.enter_async_context(_signing(credentials))
        if not project:
            raise _no_project(model)
        root = access.url if access.url.path.strip("/") else below(access.url, "/v1")
        place = below(root, f"/projects/{quote(project, safe=':')}/locations/{region}")
        if _is_claude(model):
            await schemas.prepare()
            method = "streamRawPredict" if model.streaming else "rawPredict"
            path = f"/publishers/anthropic/models/{quote(model.name, safe='@')}:{method}"
            endpoint = Endpoint(below(place, path), access.bearer, sign)
            version = model.options.get("api_version")
            yield Messages(model, endpoint, str(version) if version else None, on_vertex=True)
        else:
            endpoint = Endpoint(below(place, f"/endpoints/openapi{CHAT_PATH}"), access.bearer, sign)
            yield ChatCompletions(model, endpoint, replace(GEMINI_DIALECT, model_prefix="google/"))


def _credentials(model: ModelConfig, key_file: str | None) -> tuple[Any, str | None]:
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.oauth2.service_account import Credentials

    try:
        if "credentials_file" not in model.options:
            return google.auth.default(_SCOPES)
        account = Credentials.from_service_account_file(key_file, scopes=_SCOPES)  # type: ignore[no-untyped-call]
        return account, account.project_id
    except (GoogleAuthError, OSError, ValueError, AttributeError):
        # The SDK's words may quote the file.
        remedy = f"{key_file} is not a key file" if key_file else f"set {_KEY_FILE}"
        raise SetupError(f"{model.id} has no Google credentials: {remedy}") from None


@asynccontextmanager
async def _signing(credentials: Any) -> AsyncIterator[Signer]:
    def fetch() -> dict[str, str]:
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        try:
            credentials.refresh(partial(Request(), timeout=_TOKEN_SECONDS))
        except GoogleAuthError as error:
            passing = isinstance(error, TransportError) or error.retryable
            message = f"Google gave no access token: {explain(list(error.args))}"
            raise ProviderError("provider", message, passing) from None
        credentials.apply(headers)
        return headers

    def stale() -> bool:
        return bool(credentials.token_state.name != "FRESH")

    def expired() -> bool:
        return bool(credentials.token_state.name == "INVALID")

    async with aclosing(Renewed(fetch, stale, expired)) as token:

        async def sign(url: URL, body: bytes) -> dict[str, str]:
            return await token.get()

        yield sign
