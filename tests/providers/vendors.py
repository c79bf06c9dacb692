"""A loopback server for each vendor, and the variables that lead Headwater to it."""

import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

from aiohttp import web
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.providers import rules, wires
from tests.support.provider import Provider, Script

KEY = "sk-the-right-key"
AWS_TOKEN = "the-session-token"
BEDROCK_MODEL = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.model-v1:0"
BEDROCK_PATH = "/model/" + BEDROCK_MODEL.replace(":", "%3A").replace("/", "%2F")
VERTEX_PATH = "/v1/projects/river/locations/europe-west4"


def bearer(request, body):
    return request.headers.get("authorization") == f"Bearer {KEY}"


def api_key(request, body):
    return request.headers.get("api-key") == KEY


def no_key(request, body):
    return "authorization" not in request.headers


def sigv4(request, body):
    """Signs what really arrived, so that a change on the way shows."""
    sent = request.headers.get("authorization", "")
    names = sent.partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = {name: request.headers.get(name, "") for name in names}
    again = AWSRequest("POST", f"http://{request.host}{request.raw_path}", headers, body)
    again.context["timestamp"] = request.headers.get("x-amz-date", "")
    auth = SigV4Auth(Credentials("AKID", KEY), "bedrock", "eu-west-1")
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    return sent.endswith(signature) and headers.get("x-amz-security-token") == AWS_TOKEN


@dataclass
class Vendor:
    """`{url}` in a variable is the server, and `{file}` a Google key file."""

    id: str
    path: str
    variables: dict
    rule: Callable = rules.chat
    wire: wires.Wire = field(default_factory=wires.Chat)
    admits: Callable = bearer
    secret: str | None = KEY


def hosted(name, path, **more):
    """These have no variable for their address, so the config gives it."""
    return Vendor(f"{name}:m", f"{path}/chat/completions", {"OWN_KEY": KEY}, **more)


def keyless(name, variables, **more):
    path = "/v1/chat/completions"
    return Vendor(f"{name}:m", path, variables, admits=no_key, secret=None, **more)


GOOGLE = {"GOOGLE_APPLICATION_CREDENTIALS": "{file}", "GOOGLE_CLOUD_LOCATION": "europe-west4"}
GEMINI = {"rule": partial(rules.chat, signed=True), "wire": wires.Chat("gemini")}
AWS = {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": KEY, "AWS_SESSION_TOKEN": AWS_TOKEN}
VENDORS = {
    "openai": Vendor(
        "openai:m", "/v1/chat/completions", {"OPENAI_BASE_URL": "{url}/v1", "OPENAI_API_KEY": KEY}
    ),
    "azure-openai": Vendor(
        "azure-openai:m",
        "/openai/deployments/m/chat/completions?api-version=2025-04-01",
        {
            "AZURE_OPENAI_ENDPOINT": "{url}/",
            "AZURE_OPENAI_API_KEY": KEY,
            "OPENAI_API_VERSION": "2025-04-01",
        },
        partial(rules.chat, limit="max_completion_tokens"),
        admits=api_key,
    ),
    "azure-ai": Vendor(
        "azure-ai:m",
        "/v1/chat/completions",
        {"AZURE_ENDPOINT": "{url}/v1/chat/completions", "AZURE_TOKEN": KEY},
        partial(rules.chat, usage=False),
    ),
    "anthropic": Vendor(
        "anthropic:m",
        "/v1/messages",
        {"ANTHROPIC_BASE_URL": "{url}", "ANTHROPIC_API_KEY": KEY},
        rules.messages,
        wires.Messages(),
    ),
    "vertex-claude": Vendor(
        "vertex:claude-m@1",
        f"{VERTEX_PATH}/publishers/anthropic/models/claude-m@1:streamRawPredict",
        GOOGLE | {"ANTHROPIC_VERTEX_BASE_URL": "{url}/v1"},
        rules.messages,
        wires.Messages(),
    ),
    "vertex-gemini": Vendor(
        "vertex:m",
        f"{VERTEX_PATH}/endpoints/openapi/chat/completions",
        GOOGLE | {"GOOGLE_VERTEX_BASE_URL": "{url}"},
        **GEMINI,
    ),
    "google": hosted("google", "/v1beta/openai", **GEMINI),
    "bedrock": Vendor(
        f"bedrock:{BEDROCK_MODEL}",
        f"{BEDROCK_PATH}/converse-stream",
        AWS | {"AWS_DEFAULT_REGION": "eu-west-1", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "{url}"},
        rules.converse,
        wires.Converse(),
        sigv4,
        AWS_TOKEN,
    ),
    "mistral": hosted(
        "mistral",
        "/v1",
        rule=partial(rules.chat, usage=False, ids=r"[A-Za-z0-9]{9}"),
        wire=wires.Chat("mistral"),
    ),
    "cohere": hosted("cohere", "/compatibility/v1", rule=partial(rules.chat, schema_at="schema")),
    "ollama": Vendor(
        "ollama:m",
        "/api/chat",
        {"OLLAMA_HOST": "{url}", "OLLAMA_API_KEY": KEY},
        rules.ollama,
        wires.Ollama(),
    ),
    "lmstudio": keyless("lmstudio", {"LMSTUDIO_URL": "{url}"}),
    "llamafile": keyless("llamafile", {"LLAMAFILE_URL": "{url}/v1"}),
    "vllm": Vendor(
        "vllm:m", "/v1/chat/completions", {"VLLM_BASE_URL": "{url}/v1", "VLLM_API_KEY": KEY}
    ),
    "tgi": keyless(
        "tgi", {"TGI_BASE_URL": "{url}/v1"}, rule=partial(rules.chat, schema_at="value")
    ),
}


@cache
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def key_file(url):
    account = {"type": "service_account", "project_id": "river", "client_email": "a@river.invalid"}
    return json.dumps(account | {"private_key": private_key(), "token_uri": f"{url}/token"})


class VendorServer(Provider):
    """Plays its script to a request that the vendor would accept, and issues Google's tokens."""

    def __init__(self, vendor):
        super().__init__()
        self.vendor, self.wire, self.paths = vendor, vendor.wire, []
        self.tokens_issued, self.issue_token = 0, self.token_for_an_hour

    async def token_for_an_hour(self):
        return web.json_response({"access_token": KEY, "expires_in": 3600})

    def streams(self, *steps):
        self.play(Script(steps, headers={"content-type": self.wire.content_type}))

    def replies(self, value, status=200, **headers):
        headers["content-type"] = "application/json"
        self.play(Script([wires.as_json(value)], status, headers))

    async def handle(self, request):
        if request.path == "/token":
            self.tokens_issued += 1
            return await self.issue_token()
        vendor, raw = self.vendor, await request.read()
        self.paths.append(request.raw_path)
        plain_path = vendor.path.replace("converse-stream", "converse").replace("streamRaw", "raw")
        if request.raw_path not in (vendor.path, plain_path):
            return web.json_response(self.wire.error(f"no {request.raw_path}"), status=404)
        if not vendor.admits(request, raw):
            return web.json_response(self.wire.error("wrong key"), status=401)
        body = json.loads(raw)
        version = body.get("anthropic_version") or request.headers.get("anthropic-version")
        try:
            vendor.rule(*([body, version] if vendor.rule is rules.messages else [body]))
        except Exception:
            return web.json_response(self.wire.error(traceback.format_exc()), status=400)
        return await self.complete(request)
