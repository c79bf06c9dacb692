"""No template holds up the server, fills its memory or reads its files."""

import json
import resource
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from serve_app import prompt
from serve_app.errors import HeadwaterError
from serve_app.prompt import budget, parts
from serve_app.prompt.parts import IbisPart, JinjaPart
from serve_app.prompt.template import read_file
from serve_app.service import Reply

BUILT_IN = sorted(Path(prompt.__file__).parent.glob("templates/*"))
VARIABLES = {"big": "a " * 10**6, "xs": [0] * 100_000}
DOUBLED = "{% set a = (1, 1) %}{% set b = (1, 1) %}" + "{% set a, b = (a, a), (b, b) %}" * 40
JINJA = [
    "{{ 'x' | center(10**9) }}",
    "{{ 'x'.ljust(10**9) }}",
    "{{ '\t'.expandtabs(10**9) }}",
    "{{ '%999999999d' % 1 }}",
    "{{ '%999999999d' | format(1) }}",
    "{{ '%999999999d' is odd }}",
    "{{ '%999999999d' is divisibleby 1 }}",
    "{{ '{:999999999}'.format(1) }}",
    "{{ '{:.{}f}'.format(1.0, 10**9) }}",
    "{{ (1).to_bytes(10**9, 'big') | upper }}",
    "{{ 'a\nb' | indent(10**9) }}",
    "{{ big | replace('a', big) }}",
    "{{ big.replace('a', big) }}",
    "{{ big.translate({97: big}) }}",
    "{{ xs | join(big) }}",
    "{{ big.join(big) }}",
    "{{ [[1]] | tojson(10**9) }}",
    "{{ [1] | batch(10**9, 0) | first }}",
    "{{ [1] | slice(10**9) | list }}",
    "{{ 1 | round(10**9, 'ceil') }}",
    "{{ big | wordwrap(1, wrapstring=big) }}",
    "{{ ['x'] | map('center', 10**9) | first }}",
    "{{ ([xs] * 10**4) | sum(start=[]) }}",
    "{{ [big] * 10**6 }}",
    "{{ range(999) | map('string') | map('center', 400000) | list }}",
    "{% filter center(10**9) %}x{% endfilter %}",
    "{% autoescape 'x' | center(10**9) %}{% endautoescape %}",
    "{{ " + " ~ ".join(["big"] * 1000) + " }}",
    "".join(f"{{% set v{n} = big[1:] %}}" for n in range(1000)),
    "{% set t %}" + "{{ xs }}" * 3000 + "{% endset %}",
    DOUBLED + "{{ a }}",
    DOUBLED + "{{ a == b }}",
    DOUBLED + "{{ {}[a] }}",
    "{% macro m(n) %}{{ m(n - 1, varargs, varargs) if n else varargs }}{% endmacro %}{{ m(40) }}",
    "{% set n = namespace(v=1) %}{% for _ in range(40) %}{% set n.v = namespace(a=n.v, b=n.v) %}"
    "{% endfor %}{{ n }}",
]
IBIS = [
    "{{ big|repr" + "|repr" * 40 + " }}",
    "{{ big.replace('a', '" + "b" * 5000 + "') }}",
    "{{ big|join('" + "b" * 5000 + "') }}",
    "{% with " + " & ".join(f"v{n} = big|upper" for n in range(500)) + " %}{% endwith %}",
    "{% for a in xs %}{{ xs|pprint|len }}{% endfor %}",
    "{% for a in xs %}{% if 1 in xs %}{% endif %}{% endfor %}",
]
COSTLY = [(JinjaPart, source) for source in JINJA] + [(IbisPart, source) for source in IBIS]


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setattr(parts, "MAX_SECONDS", 0.3)
    monkeypatch.setattr(parts, "MAX_MEMORY_BYTES", 200 * 2**20)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@pytest.mark.parametrize(
    ("kind", "source"),
    [COSTLY[0], *(pytest.param(*each, marks=pytest.mark.integration) for each in COSTLY[1:])],
    ids=lambda value: value[-40:] if isinstance(value, str) else value.__name__,
)
async def test_a_costly_step_is_stopped_outside_the_server(tight, kind, source):
    before = peak_megabytes()
    with pytest.raises(HeadwaterError, match=r"^t\b.*(took over|grew beyond)") as caught:
        await kind("t", source).render(VARIABLES)
    assert caught.value.code == "too-large"
    assert peak_megabytes() - before < 100


@pytest.fixture
def no_child(monkeypatch):
    monkeypatch.setattr(budget, "TRIAL_SECONDS", 60)
    monkeypatch.setattr(parts, "confined", None)


@pytest.mark.parametrize("file", BUILT_IN, ids=lambda file: file.stem)
@pytest.mark.parametrize("step_format", ["markers", "schema"])
async def test_a_built_in_template_needs_no_child(no_child, file, step_format):
    tool = {"name": "t", "description": "d", "arguments": []}
    step = {"thought": "t", "action": "t", "arguments": {"q": "a"}, "observation": "o" * 9000}
    variables = {
        **dict.fromkeys(("question", "query", "text", "context"), "Which river?"),
        "documents": ["d" * 2000] * 50,
        "knowledge": [dict.fromkeys("spo", "x")] * 200,
        "tools": [tool],
        "history": [step] * 9,
        "step_format": step_format,
        "final": False,
    }
    _, filled = await read_file(file.name, file.read_bytes()).render(variables)
    assert "Which river?" in filled


async def test_nor_do_the_usual_filters(no_child):
    source = "{{ xs | selectattr('n') | map(attribute='s') | map('title') | sort | join(', ') }}"
    xs = [{"n": n, "s": s} for n, s in enumerate(["a", "c d", "b"])]
    assert await JinjaPart("t", source).render({"xs": xs}) == "B, C D"


VALUES = ["s", "n", "xs", "d", "d.k", "xs[1:]", "(s, n)", "[s ~ n]", "n + 1", "s * 2", "d.items()"]
FILTERS = ["list", "join('-')", "upper", "length", "center(9)", "replace('a', 'bb')", "string"]
FILTERS += ["sort", "first", "map('upper') | list", "truncate(5, leeway=0)", "e", "indent(2, true)"]


@given(st.sampled_from(VALUES), st.lists(st.sampled_from(FILTERS), max_size=3))
async def test_a_template_gives_what_jinja_gives_wherever_it_runs(value, filters):
    source = "{{ " + " | ".join([f"({value})", *filters]) + " }}"
    variables = {"s": "a <b>\nc", "n": 7, "xs": ["b", "a"], "d": {"k": "v"}}
    stock = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(source)
    try:
        expected = stock.render(variables)
    except Exception:
        with pytest.raises(HeadwaterError):
            await JinjaPart("t", source).render(variables)
    else:
        assert await JinjaPart("t", source).render(variables) == expected


@pytest.mark.parametrize(
    "source",
    [
        "{% include FILE %}",
        "{% extends FILE %}",
        "{% import FILE as f %}",
        "{{ cycler.__init__.__globals__.__builtins__.open(FILE).read() }}",
        "{{ (range | attr('__globals__')).__builtins__.open(FILE).read() }}",
        "{{ '{0.__init__.__globals__}'.format(cycler) }}",
        "{{ ([1] | map('upper')).gi_frame.f_builtins.open(FILE).read() }}",
        "{{ self._TemplateReference__context.environment }}",
    ],
)
async def test_no_template_reads_a_file(source):
    with pytest.raises(HeadwaterError, match=r"unsafe|cannot load another"):
        await JinjaPart("t", source).render({"FILE": __file__})


SENTENCE = "The river rises somewhere on Harter Fell above Saltby."
FORKING = {f"n{n}": {"allOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(40)}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"patternProperties": {r"^(\w+\s?)+$": {}}}, {SENTENCE: 1}),
        *(
            pytest.param(*each, marks=pytest.mark.integration)
            for each in [
                ({"pattern": r"^(?!no)(\w+\s?)+$"}, SENTENCE),
                ({"$defs": FORKING | {"n40": {}}, "$ref": "#/$defs/n0"}, 1),
                ({"uniqueItems": True}, [{"n": n} for n in range(20_000)]),
            ]
        ),
    ],
    ids=["patternProperties", "lookaround", "references", "uniqueItems"],
)
async def test_a_check_against_a_schema_ends(tight, schema, value):
    template = read_file("t.jinja", f"---\nschema: {json.dumps(schema)}\n---\nx".encode())
    with pytest.raises(HeadwaterError, match=r"against the schema took over 0\.3 seconds"):
        await template.read(Reply(json.dumps(value)))
