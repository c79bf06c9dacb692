"""Whom the request at hand was admitted as."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from serve_app.quota.settings import KeyLimits

Role = Literal["ask", "write", "admin"]


@dataclass(frozen=True)
class Identity:
    """The operator, who has the token or an open server, has no `key_id` and every workspace."""

    key_id: str | None = None
    name: str = "operator"
    workspace: str | None = None
    role: Role = "admin"
    limits: KeyLimits = field(default_factory=KeyLimits)


OPERATOR = Identity()
admitted: ContextVar[Identity] = ContextVar("admitted")
