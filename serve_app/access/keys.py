"""API keys as they are kept: `keys/ID.json` with a hash, and `keys/ID.revoked` once it is revoked.

No file is ever changed, so writers need no lock and nothing can undo a revocation. The keys that a
revoked key made need no file of their own, so none escapes by being made at that moment.
"""

import hashlib
import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator

from serve_app.access.identity import Identity, Role
from serve_app.aws_variables import complete_aws_variables
from serve_app.errors import HeadwaterError
from serve_app.quota.settings import KeyLimits
from serve_app.requests import Name, Request
from serve_app.stored.folders import Folder, folder_at

# The id is no secret. It lets a key that was found somewhere be told in a listing.
_SHAPE = re.compile(r"hw_([0-9a-f]{12})_[0-9a-f]{64}")
_RECORD, _REVOKED = ".json", ".revoked"

logger = logging.getLogger(__name__)


def id_in(token: str) -> str | None:
    """None for what is not shaped like a key."""
    return found[1] if (found := _SHAPE.fullmatch(token)) else None


def digest_of(token: str) -> str:
    """A key is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


def _printable(name: str) -> str:
    if not name.isprintable():
        raise ValueError("must be printable text on one line")
    return name


class NewKey(Request):
    name: Annotated[Name, AfterValidator(_printable)] | None = None
    workspace: Name = "default"
    role: Role = "ask"
    limits: KeyLimits = KeyLimits()


class Key(NewKey):
    """`shares` is the id of the key whose limits this one's requests count against."""

    id: str
    sha256: str
    created: str
    made_by: str | None = None
    shares: str | None = None
    revoked: bool = False

    @cached_property
    def identity(self) -> Identity:
        name = self.name or self.id
        return Identity(self.id, name, self.workspace, self.role, self.limits, self.shares)

    def shown(self) -> dict[str, Any]:
        return {"id": self.id} | self.model_dump(exclude={"sha256"})


# By id. None is a key whose file is damaged: it admits nobody, and still keeps the server closed.
Keys = Mapping[str, Key | None]


class KeyStore:
    """Its methods block, and raise OSError, or ValueError for a bad URI."""

    def __init__(self, data: str) -> None:
        self._data = data
        self._intact: dict[str, Key] = {}
        self._damaged: set[str] = set()

    @cached_property
    def _folder(self) -> Folder:
        complete_aws_variables(self._data)
        return folder_at(f"{self._data.rstrip('/')}/keys")

    def read(self) -> Keys:
        """One listing, and the files that are new since the last."""
        names = set(self._folder.names())
        keys: dict[str, Key | None] = {}
        for name in names:
            if name.endswith(_RECORD) and not name.startswith("."):
                key_id = name.removesuffix(_RECORD)
                keys[key_id] = self._key(key_id, key_id + _REVOKED in names)
        return _following_makers(keys)

    def _key(self, key_id: str, revoked: bool) -> Key | None:
        try:
            key = self._intact.get(key_id) or Key.model_validate_json(
                self._folder.read(key_id + _RECORD)
            )
        except ValueError:
            if key_id not in self._damaged:
                self._damaged.add(key_id)
                logger.error("keys/%s%s is damaged, so that key is refused", key_id, _RECORD)
            return None
        if revoked and not key.revoked:
            key = key.model_copy(update={"revoked": True})
        self._intact[key_id] = key
        return key

    def create(
        self, new: NewKey, made_by: str | None = None, shares: str | None = None
    ) -> dict[str, Any]:
        """The key as it is shown, and under `key` the secret, which is kept nowhere."""
        key_id = secrets.token_hex(6)
        token = f"hw_{key_id}_{secrets.token_hex(32)}"
        key = Key(
            **dict(new),
            id=key_id,
            sha256=digest_of(token),
            created=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            made_by=made_by,
            shares=shares,
        )
        self._folder.write(key_id + _RECORD, key.model_dump_json(exclude={"revoked"}).encode())
        return key.shown() | {"key": token}

    def listed(self, workspace: str | None = None) -> list[dict[str, Any]]:
        """Of one workspace or of all, oldest first."""
        keys = [key for key in self.read().values() if key and workspace in (None, key.workspace)]
        return [key.shown() for key in sorted(keys, key=lambda key: (key.created, key.id))]

    def revoke(self, which: str, workspace: str | None = None) -> dict[str, Any]:
        """`which` is an id, or the name of one key in force. Raises HeadwaterError too.

        The result is the key as it is shown, and under `also_revoked` the ids that went with it.
        """
        keys = self.listed(workspace)
        found = [key for key in keys if key["id"] == which] or [
            key for key in keys if key["name"] == which and not key["revoked"]
        ]
        if not found:
            raise HeadwaterError("not-found", "no key has that id, and none in force that name")
        if len(found) > 1:
            ids = ", ".join(key["id"] for key in found)
            raise HeadwaterError("invalid-request", f"several keys have that name: {ids:.500}")
        # Empty, so that a full disk is least likely to refuse it.
        self._folder.write(found[0]["id"] + _REVOKED, b"")
        made = _made_by([found[0]["id"]], self._intact)
        also = [key["id"] for key in keys if key["id"] in made and not key["revoked"]]
        return found[0] | {"revoked": True, "also_revoked": also}


def _following_makers(keys: Keys) -> Keys:
    """A key is in force only while its maker is."""
    makers = {key.made_by for key in keys.values() if key and key.made_by}
    lost = _made_by((m for m in makers if not (key := keys.get(m)) or key.revoked), keys)
    return {
        key_id: key.model_copy(update={"revoked": True}) if key and key_id in lost else key
        for key_id, key in keys.items()
    }


def _made_by(makers: Iterable[str], keys: Keys) -> set[str]:
    """Directly, or through other keys."""
    made: defaultdict[str | None, list[str]] = defaultdict(list)
    for key in filter(None, keys.values()):
        made[key.made_by].append(key.id)
    found: set[str] = set()
    pending = list(makers)
    while pending:
        more = made.pop(pending.pop(), [])
        pending += more
        found.update(more)
    return found
