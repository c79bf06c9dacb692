"""Collections, with the name, description and tags that callers give them."""

from typing import Any

from serve_app.requests import DeleteRequest, ListRequest
from serve_app.trustgraph.knowledge.calling import Answer, ask, records, results, user_of
from serve_app.trustgraph.operations import Context, field_of
from serve_app.trustgraph.replies import Message
from serve_app.trustgraph.requests import Fields

_DETAILS: dict[str, Any] = {"name": str, "description": str, "tags": list[str]}


async def _list(context: Context, fields: Fields) -> Message:
    tags = field_of({"tag_filter": []} | fields, "tag_filter", list[str])
    [stored] = await ask(context, ListRequest)
    known = {each["name"]: {"id": each["name"]} for each in stored["collections"]}
    known |= {record["id"]: record for record in await records(context, "collections", "list")}
    listed = (_written(context, known[name]) for name in sorted(known))
    return {"collections": [each for each in listed if not tags or set(tags) & set(each["tags"])]}


async def _update(context: Context, fields: Fields) -> Message:
    name = ListRequest.checked({"collection": field_of(fields, "collection", str)}).collection
    details = {
        key: field_of(fields, key, shape) for key, shape in _DETAILS.items() if key in fields
    }
    [record] = await records(context, "collections", "put", name, **details)
    return {"collections": [_written(context, record)]}


async def _delete(context: Context, fields: Fields) -> Message:
    request = DeleteRequest.checked({"collection": fields.get("collection"), "document_id": None})
    [deleted] = [value async for value in results(context, request)]
    return dict(deleted)


def _written(context: Context, record: Fields) -> Message:
    return {
        "user": user_of(context),
        "collection": record["id"],
        "name": record.get("name", record["id"]),
        "description": record.get("description", ""),
        "tags": record.get("tags", []),
    }


OPERATIONS: dict[str, Answer] = {
    "list-collections": _list,
    "update-collection": _update,
    "delete-collection": _delete,
}
