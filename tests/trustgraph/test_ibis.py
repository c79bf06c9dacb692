from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.errors import HeadwaterError
from serve_app.prompt import parts
from serve_app.prompt.parts import IbisPart
from tests.trustgraph.ibis_cases import CASES, VARIABLES


@pytest.mark.parametrize(("source", "text"), CASES)
async def test_it_renders_as_ibis_does(source, text):
    assert await IbisPart("t", source).render(VARIABLES) == text


@pytest.mark.parametrize(
    ("source", "construct"),
    [
        ("a\n{% include 'other' %}", "line 2: the tag 'include' is not supported"),
        ("{% extends 'other' %}", "'extends'"),
        ("{% cycle 'ab' %}", "'cycle'"),
        ("{#\n#}{{\nx }}\n{{ x|pygmentize }}", "line 4: the filter 'pygmentize'"),
        ("{{ now()|dtformat }}", r"the call now\(\)"),
        ("{{ x.format('a') }}", r"the call x.format\(\)"),
        ("{{ x.__class__ }}", "Python attribute"),
        ("{{ x|join(y) }}", "'y' must be a literal"),
        ("{{ x + 1 }}", r"'x \+ 1' is not an Ibis expression"),
        ("{% for x in y %}{% else %}{% endfor %}", "'else' is out of place"),
        ("{% if x %}", "'if' has no 'endif'"),
        ("{{ x", "never closed"),
        ("{% trim %}" * 51, "nest 50 deep"),
    ],
)
def test_what_it_cannot_render_is_refused_by_name(source, construct):
    with pytest.raises(HeadwaterError, match=construct):
        IbisPart("t", source)


async def test_a_name_finds_data_and_no_attribute():
    source = "[{{ name.upper }}{{ context }}{{ maps }}{{ xs.append }}]"
    assert await IbisPart("t", source).render(VARIABLES) == "[]"


async def test_a_value_that_does_not_suit_its_tag_names_the_line():
    with pytest.raises(HeadwaterError, match=r"t, line 2: cannot work out `n\|len`"):
        await IbisPart("t", "\n{{ n|len }}").render(VARIABLES)


@pytest.mark.parametrize(
    "source",
    [
        "{% for i in range(1000000000000) %}{% endfor %}",
        "{% for i in range(100) %}{{ big }}{% endfor %}",
        "{{ big|join('" + "-" * 5000 + "') }}",
        "{{ big.replace('a', '" + "-" * 5000 + "') }}",
        "{{ range(1000000000000)|join }}",
        "{% if 'a' in range(1000000000000) %}{% endif %}",
        "{{ big" + "|repr" * 60 + " }}",
    ],
    ids=range(7),
)
async def test_it_keeps_to_the_sandbox_s_limits(source, monkeypatch):
    monkeypatch.setattr(parts, "MAX_SECONDS", 0.05)
    with pytest.raises(HeadwaterError) as caught:
        await IbisPart("t", source).render({"big": "a" * 10**6})
    assert caught.value.code == "too-large"


PIECES = "{{ }} {% %} {# #} {$ $} if for in else endif endfor with = xs n . | len ( ) ' \" ?? :: ,"


@given(st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=20).map("".join))
async def test_any_text_renders_or_gets_a_clear_error(source):
    with suppress(HeadwaterError):
        rendered = await IbisPart("t", source).render(VARIABLES)
        assert rendered == source or "{" in source
