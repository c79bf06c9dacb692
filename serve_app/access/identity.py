"""Whom the request at hand was admitted as."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from serve_app.errors import HeadwaterError
from serve_app.quota.settings import KeyLimits

Role = Literal["ask", "write", "admin"]
# Each may do all that those before it may.
ROLES: tuple[Role, ...] = ("ask", "write", "admin")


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


def require(role: Role) -> None:
    """Raises HeadwaterError unless the request at hand has at least that role."""
    has = admitted.get().role
    if ROLES.index(has) < ROLES.index(role):
        raise HeadwaterError("forbidden", f"this needs the role {role}; the key has {has}")
