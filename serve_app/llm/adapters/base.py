"""What asking a model involves in every wire format."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

from serve_app.config import ModelConfig
from serve_app.llm.adapters.parsing import ReplyParser
from serve_app.llm.adapters.turns import Json
from serve_app.llm.http import Endpoint, Http
from serve_app.requests import LlmRequest, Tool
from serve_app.service import Stream


@dataclass(frozen=True)
class Adapter(ABC):
    parser: ClassVar[type[ReplyParser[Any]]]
    model: ModelConfig
    endpoint: Endpoint

    def defaults(self) -> Json:
        """Fields that `extra_body` may change, or remove with a null."""
        return {}

    @abstractmethod
    def fields(self, request: LlmRequest) -> Json:
        """What the request asks for, which wins over `extra_body`."""

    def body(self, request: LlmRequest) -> Json:
        body = self.defaults()
        for layer in (self.model.extra_body, self.fields(request)):
            for name, value in layer.items():
                if isinstance(value, dict) and isinstance(body.get(name), dict):
                    value = body[name] | value
                body[name] = value
        return {name: value for name, value in body.items() if value is not None}

    def stream(self, http: Http, request: LlmRequest) -> Stream:
        return http.stream(self.endpoint, self.body(request), self.parser(self.model.id))


def given(**fields: Any) -> Json:
    """The fields that are set. Zero and False count as set."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def as_function(tool: Tool) -> Json:
    function = given(
        name=tool.name,
        description=tool.description,
        parameters=tool.parameters,
        strict=tool.strict or None,
    )
    return {"type": "function", "function": function}


# What a vendor makes of a model's config. Nothing slow happens until it is entered.
Opening = AbstractAsyncContextManager[Adapter]
