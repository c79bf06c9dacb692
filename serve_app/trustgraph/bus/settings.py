"""The config's `pulsar` section."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from serve_app.errors import SetupError
from serve_app.settings import Seconds, Settings, absolute

TOKEN_VARIABLE = "HEADWATER_PULSAR_TOKEN"

Kind = Literal["text-completion", "prompt", "graph-rag", "document-rag", "agent"]
Line = Literal["1.7", "2.11"]
File = Annotated[str, AfterValidator(absolute)]
Topic = Annotated[str, Field(pattern=r"^(non-)?persistent://[^/\s]+/[^/\s]+/\S+$")]


class Topics(Settings):
    """The topic pair of one service, or without `service` the usual pairs of all five."""

    line: Annotated[Line, BeforeValidator(str)]  # YAML reads 1.7 as a number
    service: Kind | None = None
    flow: str = Field("default", pattern=r"^\S+$")
    workspace: str | None = Field(None, pattern=r"^\S{1,200}$")
    request: Topic | None = None
    response: Topic | None = None
    subscription: str = Field("headwater", min_length=1)

    @model_validator(mode="after")
    def _names_its_service(self) -> Self:
        if (self.request or self.response) and not self.service:
            raise ValueError("a request or response topic needs a service")
        return self

    def routes(self) -> list["Route"]:
        # In 1.7 each request names its user; in 2.11 a topic belongs to one workspace.
        workspace = self.workspace or (None if self.line == "1.7" else "default")
        scope = self.flow if self.line == "1.7" else f"{workspace}:{self.flow}"
        return [
            Route(
                line=self.line,
                kind=kind,
                flow=self.flow,
                workspace=workspace,
                request=self.request or f"non-persistent://tg/request/{kind}:{scope}",
                response=self.response or f"non-persistent://tg/response/{kind}:{scope}",
                subscription=self.subscription,
            )
            for kind in ([self.service] if self.service else get_args(Kind))
        ]


class Route(Settings):
    """One topic pair, with nothing left to a default."""

    line: Line
    kind: Kind
    flow: str
    workspace: str | None
    request: str
    response: str
    subscription: str

    @property
    def redelivers(self) -> bool:
        return self.request.startswith("persistent:")


class PulsarConfig(Settings):
    url: str
    topics: list[Topics] = Field([Topics(line="1.7"), Topics(line="2.11")], min_length=1)
    max_requests: int = Field(1000, ge=1)
    send_timeout: Seconds = 10
    token_file: File | None = None
    tls_ca_file: File | None = None
    tls_certificate_file: File | None = None
    tls_key_file: File | None = None
    listener_name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_url(cls, given: Any) -> Any:
        return {"url": given} if isinstance(given, str) else given

    @field_validator("url")
    @classmethod
    def _names_brokers(cls, url: str) -> str:
        scheme, _, hosts = url.partition("://")
        if "@" in hosts:
            raise ValueError(f"must hold no secret: set {TOKEN_VARIABLE} or token_file")
        addresses = [each.rpartition(":") for each in hosts.removesuffix("/").split(",")]
        ports_fit = all(
            (port.isdecimal() and 0 < int(port) < 2**16) if host and "]" not in port else port
            for host, _, port in addresses
        )
        if scheme not in ("pulsar", "pulsar+ssl") or not ports_fit:
            raise ValueError("must be pulsar://HOST:PORT or pulsar+ssl://HOST:PORT")
        return url

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_certificate_file) != bool(self.tls_key_file):
            raise ValueError("tls_certificate_file and tls_key_file go together")
        if (self.tls_ca_file or self.tls_key_file) and not self.url.startswith("pulsar+ssl:"):
            raise ValueError("the tls_ files need a pulsar+ssl:// url")
        return self

    @model_validator(mode="after")
    def _reads_each_topic_once(self) -> Self:
        routes = self.routes()
        uses = Counter([r.request for r in routes] + list({r.response for r in routes}))
        for route in routes:
            if uses[route.request] > 1:
                raise ValueError(f"topics: the request topic {route.request} is named twice")
        return self

    def routes(self) -> list[Route]:
        return [route for topics in self.topics for route in topics.routes()]

    def token(self) -> str:
        if self.token_file:
            return Path(self.token_file).read_text("utf-8-sig").strip()
        return os.environ.get(TOKEN_VARIABLE, "").strip()

    def check_files(self) -> None:
        """The Pulsar client would report each of these only as a failure to connect."""
        for key in ("token_file", "tls_ca_file", "tls_certificate_file", "tls_key_file"):
            try:
                if (path := getattr(self, key)) and not Path(path).read_text("utf-8").strip():
                    raise SetupError(f"pulsar.{key}: {path} is empty")
            except OSError as error:
                raise SetupError(f"pulsar.{key}: cannot read {path}: {error.strerror}") from None
            except UnicodeDecodeError:
                raise SetupError(f"pulsar.{key}: {path} is not UTF-8 text") from None
