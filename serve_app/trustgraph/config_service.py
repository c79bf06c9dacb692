"""The `config` service. What Headwater acts on is checked as it is put; the rest is only kept."""

from collections import Counter
from typing import Annotated, Any

import msgspec

from serve_app.access.identity import admitted
from serve_app.agent.tools.stored import AGENT, MCP, TOOL, read_server, read_tool
from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.prompt.stored import PROMPT, SYSTEM_KEY, TEMPLATE_PREFIX, read_system, read_template
from serve_app.stored.flows import FLOW
from serve_app.stored.store import Changes, Snapshot
from serve_app.trustgraph.flow_service import records_of
from serve_app.trustgraph.operations import Context, Replies, field_of, served
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields

HIDDEN = "(hidden)"
_INDEX_KEY = "template-index"
# 1.7's names, and 2.11's.
_RENAMED = {
    "flows": FLOW,
    "flow-classes": "flow-blueprint",
    "interface-descriptions": "interface-description",
    "parameter-types": "parameter-type",
    "token-costs": "token-cost",
}
# Any other type may hold a secret, as the URL of an MCP entry can, and is for admins.
_SHOWN_TO_ALL = {PROMPT, TOOL, AGENT, *_RENAMED.values()}

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
_Types = dict[str, dict[str, str]]


class _Key(msgspec.Struct):
    type: _Name
    key: _Name

    @property
    def place(self) -> tuple[str, str]:
        return _RENAMED.get(self.type, self.type), self.key


class _Value(_Key):
    value: str


async def serve(context: Context, fields: Fields) -> Replies:
    operation = served(_READS | _WRITES, fields.get("operation"))
    if fields["operation"] in _WRITES:
        snapshot = await context.store.change(
            context.config_owner, lambda before: operation(context.config, before, fields)
        )
        yield {"version": snapshot.version}
    else:
        snapshot = await context.store.fresh(context.config_owner)
        shown = _shown(snapshot)
        if not admitted.get().has("admin"):
            shown = {kind: entries for kind, entries in shown.items() if kind in _SHOWN_TO_ALL}
        if fields["operation"] == "list" and SYSTEM_KEY not in snapshot.of(PROMPT):
            del shown[PROMPT][SYSTEM_KEY]  # `tg-import-workspace` skips whatever is listed
        yield {"version": snapshot.version} | operation(shown, fields)


def _shown(snapshot: Snapshot) -> _Types:
    """With the entries that TrustGraph's commands count on, and without secrets."""
    prompts = snapshot.of(PROMPT)
    ids = [key.removeprefix(TEMPLATE_PREFIX) for key in prompts if key.startswith(TEMPLATE_PREFIX)]
    return snapshot.types | {
        PROMPT: {SYSTEM_KEY: '""', **prompts, _INDEX_KEY: _text(ids)},
        FLOW: records_of(snapshot),
        MCP: {key: _without_token(stored) for key, stored in snapshot.of(MCP).items()},
    }


def _without_token(stored: str) -> str:
    record = msgspec.json.decode(stored)
    return _text(record | {"auth-token": HIDDEN}) if record.get("auth-token") else stored


def _get(types: _Types, fields: Fields) -> Message:
    return {
        "values": [
            {"type": k.type, "key": k.key, "value": types.get(k.place[0], {}).get(k.key)}
            for k in field_of(fields, "keys", list[_Key])
        ]
    }


def _of_type(types: _Types, fields: Fields) -> dict[str, str]:
    kind = field_of(fields, "type", str)
    return types.get(_RENAMED.get(kind, kind), {})


def _get_values(types: _Types, fields: Fields) -> Message:
    entries = _of_type(types, fields).items()
    return {"values": [{"type": fields["type"], "key": k, "value": v} for k, v in entries]}


def _put(config: Config, before: Snapshot, fields: Fields) -> Changes:
    changes = {}
    for each in field_of(fields, "values", list[_Value]):
        if each.place == (PROMPT, _INDEX_KEY):
            continue  # it is worked out from the templates
        try:
            changes[each.place] = _checked(config, before, *each.place, each.value)
        except HeadwaterError as error:
            code = error.code if error.code == "forbidden" else "invalid-request"
            raise HeadwaterError(code, f"{each.type}/{each.key}: {error}") from None
    if tools := {key: value for (kind, key), value in changes.items() if kind == TOOL}:
        names = Counter(read_tool(*entry).name for entry in {**before.of(TOOL), **tools}.items())
        for entry in tools.items():
            if names[name := read_tool(*entry).name] > 1:
                raise HeadwaterError("invalid-request", f"another tool is named {name!r}")
    return changes


def _checked(config: Config, before: Snapshot, kind: str, key: str, value: str) -> str:
    """The value to store."""
    _refuse_flows(kind)
    if kind == PROMPT and key == SYSTEM_KEY:
        read_system(value)
    elif kind == PROMPT and key.startswith(TEMPLATE_PREFIX):
        read_template(key.removeprefix(TEMPLATE_PREFIX), value)
    elif kind == TOOL:
        config.model_named(getattr(read_tool(key, value), "model", None))
    elif kind == MCP:
        return _checked_server(config, before.of(MCP).get(key), value)
    return value


def _checked_server(config: Config, stored: str | None, value: str) -> str:
    server, old = read_server(value), read_server(stored) if stored else None
    if server.auth_token == HIDDEN:
        # An entry that was read may be put back, but its token follows it to no other address.
        if not old or old.url != server.url:
            raise HeadwaterError("invalid-request", "auth-token: give the token itself")
        value = _text(msgspec.json.decode(value) | {"auth-token": old.auth_token})
    is_new = read_server(value) != old
    if is_new and admitted.get().key_id and not config.agent.lets_keys_reach(server.url):
        message = "url: a key may name only an address under the server's agent.mcp_origins"
        raise HeadwaterError("forbidden", message)
    return value


def _delete(config: Config, before: Snapshot, fields: Fields) -> Changes:
    places = [each.place for each in field_of(fields, "keys", list[_Key])]
    for kind, _ in places:
        _refuse_flows(kind)
    return dict.fromkeys(places)


def _refuse_flows(kind: str) -> None:
    if kind == FLOW:
        raise HeadwaterError("invalid-request", "flows change by start-flow and stop-flow alone")


def _text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


_READS: dict[str, Any] = {
    "get": _get,
    "list": lambda types, fields: {"directory": list(_of_type(types, fields))},
    "getvalues": _get_values,
    "config": lambda types, _: {"config": types},
}
_WRITES: dict[str, Any] = {"put": _put, "delete": _delete}
