import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.errors import HeadwaterError
from serve_app.prompt import parts
from serve_app.prompt.json_reply import value_of
from serve_app.prompt.template import read_file
from serve_app.service import Reply

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("```json\n1\n```"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


async def render(source, **variables):
    return await read_file("t.jinja", source.encode()).render(variables)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    source = "\n--- \nsystem: Réponds à {{ who }}\n---\nUn café\n---\n“{{ who }}”\n \n"
    saved = read_file("t.jinja", source.replace("\n", newline).encode(encoding))
    assert await saved.render({"who": "Zoë"}) == ("Réponds à Zoë", "Un café\n---\n“Zoë”")


@given(st.text() | st.sampled_from(["{{ 7 * 7 }}", "{% raw %}", "<b>&\r\n", "---\nsystem: x\n---"]))
async def test_variables_stay_text(value):
    assert await render("<{{ value }}>", value=value) == ("", f"<{value}>")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{% for x in xs %}{{ loop.index }}/{{ loop.length }} {% endfor %}", "1/2 2/2 "),
        ("{% filter upper | trim %} {{ xs[1] }} {% endfilter %}", "É<"),
        ("{% set t | upper %}{{ xs[0] ~ 2 ** 3 }}{% endset %}{{ t * 2 }}", "A8A8"),
        ("{% macro m() %}({{ caller() }}){% endmacro %}{% call m() %}x{% endcall %}", "(x)"),
        ("{{ xs | tojson }} {{ absent | default('d') }}", '["a", "é<"] d'),
    ],
)
async def test_the_limits_leave_jinja_as_it_is(source, expected):
    assert await render(source, xs=["a", "é<"]) == ("", expected)


async def test_a_long_rendering_still_finishes():
    _, prompt = await render("{% for x in xs %}{{ x }},{% endfor %}", xs=["a"] * 100_000)
    assert prompt == "a," * 100_000


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("---\nsystem: hi\n---\nfine\n{{ a b }}", "line 5: expected token"),
        ("---\nsystem: |\n  fine\n  {{ who }}\n---\nx", "line 4: missing variable: 'who'"),
        ("---\n---\n\n{{ who | tojson }}", "line 4: missing variable: 'who'"),
        ("\n{% for x in who %}{% endfor %}", "line 2: missing variable: 'who'"),
        ("{{ xs | nope }}", "line 1: No filter named 'nope'"),
        ("---\nsystem: hi\nx", "line 1: the front matter has no closing"),
        ("---\nsystem: a\nsytem: b\n---\nx", "line 3: sytem: unknown key"),
        ("---\n\nsystem: a: b\n---\nx", "line 3: the front matter is not YAML"),
        ("---\nwords\n---\nx", "line 2: the front matter must hold"),
        ("---\nschema: {a: &a [1], b: *a}\n---\nx", "line 2: use $ref"),
        ("---\nresponse-type: text\nschema: {}\n---\nx", "line 2: a schema needs"),
        ("---\nschema: {type: strin}\n---\nx", "line 2: bad schema: $.type"),
        ("---\nschema: {items: {$ref: 'other.json'}}\n---\nx", "not within the schema"),
        ("{% include 'question.jinja' %}", "line 1: a template cannot load another"),
        ("{{ " + "(" * 500 + "1" + ")" * 500 + " }}", "nested too deeply"),
        ("x" * 1_000_001, "larger than 1,000,000 bytes"),
        (" \n", "empty prompt"),
        ("{{ xs.__class__ }}", "unsafe"),
        ("{{ xs.append(1) }}", "unsafe"),
        ("{{ 'x' * 10 ** 10 }}", "grew beyond"),
        ("{{ 9 ** (9 ** 9) }}", "grew beyond"),
        ("{% set t %}{% for _ in range(99) %}{{ 'x' * 10**6 }}{% endfor %}{% endset %}", "grew"),
        ("{% macro m(s) %}{{ m(s ~ s) }}{% endmacro %}{{ m('x') }}", "grew beyond"),
        ("{% for a in xs %}{% for b in xs if false %}{% endfor %}{% endfor %}", "took over"),
    ],
    ids=lambda value: value[:30],
)
async def test_a_fault_is_named_with_its_file(source, cause, monkeypatch):
    if cause == "took over":
        monkeypatch.setattr(parts, "MAX_SECONDS", 0.2)
    with pytest.raises(HeadwaterError) as caught:
        await render(source, xs=[0] * 100_000)
    assert cause in caught.value.message
    assert "t.jinja" in caught.value.message


PIECES = ["---\n", "system: ", "schema: ", "{{", "}}", "{%", "%}", "x", "\n", "[", "]", "? ", ": "]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(["", "---\n"]))
async def test_any_file_renders_or_fails_in_one_line(source, start):
    try:
        assert (await render(start + source + "\n---\nend", x=1))[1].endswith("end")
    except HeadwaterError as error:
        assert "t.jinja" in error.message
        assert "\n" not in error.message


async def test_a_schema_may_refer_to_its_own_parts():
    source = b"---\nschema: {$defs: {n: {type: integer}}, items: {$ref: '#/$defs/n'}}\n---\nx"
    template = read_file("t.jinja", source)
    assert await template.read(Reply("[1]")) == [1]
    with pytest.raises(HeadwaterError, match=r"at \$\[1\]"):
        await template.read(Reply('[1, "2"]'))


@given(
    JSON,
    st.sampled_from([None, 2]),
    st.sampled_from(
        ["%s", " %s\n", "```json\n%s\n```", "Here:\n```\n%s\n```\nBye", "```json %s```"]
    ),
)
def test_json_is_found_bare_or_fenced(value, indent, shape):
    assert value_of(Reply(shape % json.dumps(value, indent=indent)), None) == value


@pytest.mark.parametrize("text", ["", "NaN", "1e999", '{"a": 1} {"b": 2}', "[" * 100_000], ids=len)
def test_what_is_not_json_is_refused(text):
    with pytest.raises(HeadwaterError, match="the model's reply is"):
        value_of(Reply(text), None)
