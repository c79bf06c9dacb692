"""Amazon Bedrock. botocore finds the address and the credentials and signs, but sends nothing."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any
from urllib.parse import quote

from yarl import URL

from serve_app.config import ModelConfig
from serve_app.errors import SetupError
from serve_app.llm.adapters import schemas
from serve_app.llm.adapters.base import Adapter, Opening
from serve_app.llm.adapters.converse import Converse
from serve_app.llm.http import Endpoint, Signer
from serve_app.llm.refusals import ProviderError, explain
from serve_app.llm.vendors.access import Home, below, options_of, variable
from serve_app.llm.vendors.renewal import Renewed

_LAST_SECONDS = 30  # credentials with less left than this might expire on the way


def bedrock(model: ModelConfig) -> Opening:
    options = options_of(model, "region", "profile")
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    session = Session(profile=options.get("profile"))
    try:
        region = session.get_config_variable("region")
    except BotoCoreError as error:
        raise SetupError(f"{model.id}: {explain(error)}") from None
    region = options.get("region") or variable("AWS_REGION") or region
    if not re.fullmatch(r"[a-z0-9-]+", region or ""):
        raise SetupError(f"{model.id} needs a region, such as us-east-1: set AWS_REGION")
    _home(model, "https://bedrock.invalid").access(model)  # the true address is slow to find
    return _open(model, session, region)


def _home(model: ModelConfig, url: str) -> Home:
    return Home(url, (), () if "profile" in model.options else ("AWS_BEARER_TOKEN_BEDROCK",))


@asynccontextmanager
async def _open(model: ModelConfig, session: Any, region: str) -> AsyncIterator[Adapter]:
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError

    def address() -> str:
        unsigned = Config(signature_version=UNSIGNED)
        client = session.create_client("bedrock-runtime", region, config=unsigned)
        return str(client.meta.endpoint_url)

    await schemas.prepare()
    async with AsyncExitStack() as stack:
        try:
            access, sign = _home(model, await asyncio.to_thread(address)).access(model), None
            if not access.key and (access.usual or "profile" in model.options):
                if not (credentials := await asyncio.to_thread(session.get_credentials)):
                    remedy = "set AWS_PROFILE, AWS_ACCESS_KEY_ID or AWS_BEARER_TOKEN_BEDROCK"
                    raise SetupError(f"{model.id} has no AWS credentials: {remedy}")
                sign = await stack.enter_async_context(_signing(credentials, region))
        except (BotoCoreError, ValueError) as error:
            raise SetupError(f"{model.id}: {explain(error)}") from None
        method = "converse-stream" if model.streaming else "converse"
        url = below(access.url, f"/model/{quote(model.name, safe='')}/{method}")
        yield Converse(model, Endpoint(url, access.bearer, sign))


@asynccontextmanager
async def _signing(credentials: Any, region: str) -> AsyncIterator[Signer]:
    from botocore import exceptions
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    def fetch() -> Any:
        try:
            return SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region)
        except (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError) as error:
            passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
            message = f"AWS gave no credentials: {explain(error)}"
            raise ProviderError("provider", message, passing) from None

    due = getattr(credentials, "refresh_needed", lambda seconds=None: False)
    async with aclosing(Renewed(fetch, due, lambda: due(_LAST_SECONDS))) as signer:

        async def sign(url: URL, body: bytes) -> dict[str, str]:
            request = AWSRequest("POST", str(url), {"content-type": "application/json"}, body)
            (await signer.get()).add_auth(request)
            return dict(request.headers.items())

        yield sign
