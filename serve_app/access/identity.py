"""Whom the request at hand was admitted as."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

from serve_app.errors import HeadwaterError
from serve_app.quota.settings import KeyLimits

Role = Literal["ask", "write", "admin"]
# Each may do all that those before it may.
ROLES: tuple[Role, ...] = ("ask", "write", "admin")
# What clients send when their user has named no workspace.
_STOCK_NAMES = (None, "", "default", "trustgraph")


@dataclass(frozen=True)
class Identity:
    """The operator, who has the token or an open server, has no `key_id` and every workspace."""

    key_id: str | None = None
    name: str = "operator"
    workspace: str | None = None
    role: Role = "admin"
    limits: KeyLimits = field(default_factory=KeyLimits)
    shares: str | None = None

    @property
    def allowance(self) -> str | None:
        """The key whose limits its requests count against: its own, or its maker's."""
        return self.shares or self.key_id

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, what: str = "this") -> None:
        if not self.has(role):
            message = f"{what} needs the role {role}; the key has {self.role}"
            raise HeadwaterError("forbidden", message)

    def check_claims(self, *claims: object) -> None:
        """Each is a user or workspace that a request names."""
        if self.key_id and any(c != self.workspace and c not in _STOCK_NAMES for c in claims):
            raise self.outside_its_workspace()

    def outside_its_workspace(self) -> HeadwaterError:
        cause = f"the key is for the workspace {self.workspace!r} alone"
        return HeadwaterError("forbidden", f"{cause}; give that as workspace and user, or neither")


OPERATOR = Identity()
admitted: ContextVar[Identity] = ContextVar("admitted")
