"""Requests that are nearly right, since those get furthest before something refuses them."""

import json
import os
import threading

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from serve_app.openapi.description import describe
from tests.support.provider import Script, answer, ending

_DESCRIPTION = describe()
_NAMED = _DESCRIPTION["components"]["schemas"]
_TEXTS = ["", " ", "default", "a", "\x00", "a\nb", "'", '"', "\\", "../a", "%s{}", "{{", "é" * 300]
_TEXTS += ["YQ==", "urn:a", "null", "1e999", "prompt", "tool", "template.a", "openai:mock"]
_NUMBERS = [0, 1, -1, 2, 0.5, 2**31, 2**63, 2**64, -(2**63) - 1, 10**400, 1e308]
_KEYS = ["id", "name", "type", "t", "v", "e", "i", "$ref", "role", "content", "", "temperature"]

texts = st.sampled_from(_TEXTS) | st.text(max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.sampled_from(_NUMBERS) | texts,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=3)
    ),
    max_leaves=5,
)
not_requests = st.one_of(
    st.binary(max_size=20),
    values.filter(lambda value: not isinstance(value, dict)).map(lambda v: json.dumps(v).encode()),
    st.sampled_from(
        [b"[" * 5000, b'{"a": "\\ud800"}', b'{"a": NaN}', b'{"a": 1e999}', b"9" * 5000]
    ),
)


def examples(usual):
    """Settings for a test that calls a server. FUZZ_EXAMPLES makes it longer."""
    return settings(
        max_examples=int(os.environ.get("FUZZ_EXAMPLES", usual)),
        suppress_health_check=list(HealthCheck),
        phases=[Phase.explicit, Phase.generate],
    )


def like(schema):
    """Mostly values of the schema's type, with no regard for its bounds."""
    schema = _resolved(schema)
    if "anyOf" in schema:
        return st.one_of(map(like, schema["anyOf"]))
    match schema:
        case {"enum": names}:
            typed = st.sampled_from(names)
        case {"properties": properties}:
            parts = {name: like(each) for name, each in properties.items()}
            needed = {name: parts.pop(name) for name in schema.get("required", ())}
            typed = st.fixed_dictionaries(needed, optional=parts)
        case {"items": item}:
            typed = st.lists(like(item), max_size=2)
        case {"type": "string"}:
            typed = texts
        case {"type": "integer" | "number"}:
            typed = st.sampled_from(_NUMBERS)
        case {"type": "boolean"}:
            typed = st.booleans()
        case _:
            return values
    return st.integers(0, 7).flatmap(lambda die: values if die == 7 else typed)


def _resolved(schema):
    return _NAMED[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _described(kind):
    content = _DESCRIPTION["paths"][f"/api/v1/{kind}"]["post"]["requestBody"]["content"]
    schema, example = map(content["application/json"].get, ("schema", "example"))
    return example, _resolved(schema)["properties"]


def each_change(kind):
    """For each key, the service's example with each odd value there. Chance would miss some."""
    example, properties = _described(kind)
    odd_values = [*_TEXTS, *_NUMBERS, True, [], {}, [None], [[1e308]], [""], [{}], {"": {}}]
    return [[example | {key: value} for value in odd_values] for key in properties]


def requests(kind):
    """The description's example for a service, with a few keys changed."""
    example, properties = _described(kind)
    keys = {name: like(each) for name, each in properties.items()}
    always = {"operation": keys.pop("operation")} if "operation" in keys else {}
    changes = st.one_of(st.tuples(st.just(name), each) for name, each in keys.items())
    return st.builds(
        lambda chosen, changed: example | chosen | dict(changed),
        st.fixed_dictionaries(always),
        st.lists(changes, max_size=4),
    )


class HeldAnswer:
    """The model begins its answer to `PROMPT`, and ends it once released. Others are quick."""

    PROMPT, TEXT = "the good call", "before, after"

    def __init__(self, provider):
        self._released = threading.Event()
        self.release = self._released.set
        provider.reset()
        provider.play(self._script)

    def _script(self, call):
        if call.body["messages"][-1]["content"] == self.PROMPT:
            return Script(self._steps())
        return answer("Final Answer: ", "done", gap=0.0)

    def _steps(self):
        yield "before, "
        while not self._released.is_set():
            yield 0.002
        yield from ("after", ending())
