"""A description as one HTML page. It has no script."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from serve_app.openapi.operation import JSON
from serve_app.openapi.schemas import Schema

_TEMPLATE = Path(__file__).with_name("page.html")
_BOUNDS = {
    "minimum": "at least {:,}",
    "exclusiveMinimum": "over {:,}",
    "maximum": "at most {:,}",
    "exclusiveMaximum": "under {:,}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
}

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}


def render(description: Schema, address: str) -> str:
    """`address` is the server's, for the examples."""
    named = description["components"]["schemas"]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "prose": _prose,
        "type": _type,
        "facts": _facts,
        "keys": lambda schema: list(_keys(named.get(_name(schema), schema))),
    }
    operations = [
        {"method": method.upper(), "path": path, "curl": _curl(address, method, path, each)} | each
        for path, methods in description["paths"].items()
        for method, each in methods.items()
    ]
    template = environment.from_string(_TEMPLATE.read_text("utf-8"))
    return template.render(description, operations=operations)


def _prose(text: str) -> Markup:
    """Plain text, with `code`."""
    parts = enumerate(text.split("`"))
    return Markup("").join(Markup("<code>%s</code>") % p if n % 2 else p for n, p in parts)


def _name(schema: Schema) -> str:
    return str(schema.get("$ref", "")).rpartition("/")[2]


def _type(schema: Schema) -> Markup:
    if name := _name(schema):
        return Markup('<a href="#schema-{0}">{0}</a>').format(name)
    if event := schema.get("properties", {}).get("data", {}).get("contentSchema"):
        return _type(event)
    if "anyOf" in schema:
        return Markup(" or ").join(map(_type, schema["anyOf"]))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return Markup(", ").join(Markup("<code>%s</code>") % json.dumps(v) for v in values)
    if "items" in schema:
        return Markup("list of ") + _type(schema["items"])
    kind = schema.get("type", "any")
    return escape(kind if isinstance(kind, str) else " or ".join(kind))


def _facts(schema: Schema) -> str:
    known = schema.get("anyOf", [{}])[0] | schema
    facts = [
        words.format(int(known[key]) if known[key] % 1 == 0 else known[key])
        for key, words in _BOUNDS.items()
        if key in known
    ]
    if known.get("default") not in (None, "", [], {}):
        facts.insert(0, f"default {json.dumps(known['default'])}")
    return ", ".join(facts)


def _keys(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Schema, bool]]:
    """Each key's path, schema and whether it is required, down through unnamed objects."""
    properties, required = schema.get("properties", {}), schema.get("required", ())
    for name in sorted(properties, key=lambda name: name not in required):
        each = properties[name]
        yield prefix + name, each, name in required
        inner = each.get("anyOf", [each])[0]
        yield from _keys(inner, f"{prefix}{name}.")
        yield from _keys(inner.get("items", {}), f"{prefix}{name}[].")


def _curl(address: str, method: str, path: str, operation: Schema) -> str | None:
    """None where the operation has no example to run."""
    given = [each for each in operation.get("parameters", ()) if "example" in each]
    content = operation.get("requestBody", {}).get("content", {})
    if "101" in operation["responses"] or any("example" not in c for c in content.values()):
        return None
    for each in given:
        path = path.replace(f"{{{each['name']}}}", each["example"])
    query = urlencode({p["name"]: p["example"] for p in given if p["in"] == "query"})
    verb = "" if method in ("get", "post") else f"-X {method.upper()} "
    lines = [f"curl -N {verb}{shlex.quote(address + path + (query and f'?{query}'))}"]
    if "x-role" in operation:
        lines.append('-H "Authorization: Bearer $HEADWATER_TOKEN"')
    for media_type, body in content.items():
        text = json.dumps(body["example"]) if media_type == JSON else body["example"]
        lines += [f"-H 'Content-Type: {media_type}'", f"-d {shlex.quote(text)}"]
    return " \\\n  ".join(lines)
