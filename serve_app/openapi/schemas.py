"""JSON Schemas from the types that the server itself uses."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from pydantic import BaseModel

Schema = dict[str, Any]

_PLACE = "#/components/schemas/"
_TEMPLATE = _PLACE + "{name}"
TEXT: Schema = {"type": "string"}
OBJECT: Schema = {"type": "object"}


@dataclass(frozen=True)
class Body:
    """A model as it is on the wire, where it may have other keys."""

    model: type[BaseModel]
    more: Schema = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Named:
    name: str
    schema: Schema


class Schemas:
    """Collects the named schemas that a description refers to."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def of(self, shape: object) -> Any:
        """`shape` is a pydantic model, a Struct, a `Body`, a `Named`, or a schema holding them."""
        match shape:
            case dict():
                return {key: self.of(value) for key, value in shape.items()}
            case list():
                return [self.of(each) for each in shape]
            case Named():
                return self._name(shape.name, self.of(shape.schema))
            case Body():
                return self._name(shape.model.__name__, self._body(shape))
            case type() if issubclass(shape, BaseModel):
                return self._name(shape.__name__, self._model(shape))
            case type():
                [schema], named = msgspec.json.schema_components([shape], ref_template=_TEMPLATE)
                self._name_all(named)
                return schema
        return shape

    def _model(self, model: type[BaseModel]) -> Schema:
        schema = model.model_json_schema(ref_template=_PLACE + "{model}")
        self._name_all(schema.pop("$defs", {}))
        return schema

    def _body(self, body: Body) -> Schema:
        schema = self._model(body.model)
        schema.pop("additionalProperties", None)
        schema["properties"] = {
            name: each | ({"description": body.notes[name]} if name in body.notes else {})
            for name, each in (schema["properties"] | self.of(body.more)).items()
            if name not in body.without
        }
        schema["required"] = [key for key in schema.get("required", ()) if key not in body.without]
        return schema

    def _name_all(self, named: dict[str, Schema]) -> None:
        for name, schema in named.items():
            self._name(name, schema)

    def _name(self, name: str, schema: Schema) -> Schema:
        if self.named.setdefault(name, schema) != schema:
            raise ValueError(f"two schemas are named {name}")
        return {"$ref": _PLACE + name}


def field_schema(model: type[BaseModel], name: str) -> Schema:
    """One field of a model, as a query gives it: never null."""
    schema: Schema = model.model_json_schema()["properties"][name]
    return dict(schema.get("anyOf", [schema])[0])


def list_of(item: object) -> Schema:
    return {"type": "array", "items": item}


def object_with(*required: str, **properties: object) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}
