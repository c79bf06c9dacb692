import pytest

from tests.knowledge.readers.support import document, outline, paragraphs, refusal

PAGE = """<!doctype html><title>Kiln &amp; co</title><style>p { color: red }</style>
<nav><a href="/">Home</a></nav><!-- a comment -->
<h1>Firing<a href="#firing">¶</a></h1>
<p>Heat it <b>slow</b>ly,
   to 10<sup>3</sup>&nbsp;°C.<br>Then wait.<script>track("<p>")</script>
<h2>Cooling <img alt="with care"></h2><ul><li>Shut the door<li>Go home</ul>
<pre>if hot:
    wait()</pre></body></html>Last words"""


def test_a_page_reads_as_a_browser_shows_it():
    read = document("a.html", PAGE)
    assert read.title == "Kiln & co"
    assert outline(read) == [
        (("Firing",), "Heat it slowly, to 10^3 °C.\nThen wait."),
        (
            ("Firing", "Cooling with care"),
            "Shut the door\n\nGo home\n\nif hot:\n    wait()\n\nLast words",
        ),
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            "<tr><th>Clay<th>Cone<tr><td>Red<td><p>4<p>or 5",
            ["Clay | Cone", "Clay: Red; Cone: 4 or 5"],
        ),
        ("<tr><th>Clay<td>Red<tr><th>Cone<td>4", ["Clay | Red", "Cone | 4"]),
        ("<tr><th>A<th>B<tr><td rowspan=2>a<td>b<tr><td>c", ["A | B", "a | b", "c"]),
        ("<tr><td>a<table><tr><td>b<td>c</table>", ["a", "b | c"]),
    ],
)
def test_values_get_the_names_of_their_columns_where_those_are_certain(rows, expected):
    assert paragraphs("a.html", f"<table>{rows}</table>") == expected


def test_headings_count_inside_a_table_that_lays_out_the_page():
    page = "<table><tr><td><h1>Firing</h1>Slowly</table>"
    assert outline(document("a.html", page)) == [(("Firing",), "Slowly")]


def test_the_stated_encoding_is_not_applied_twice():
    page = '<meta charset="windows-1252"><p>Café Zoë'
    assert paragraphs("a.html", page.encode("cp1252")) == ["Café Zoë"]


def test_deep_nesting_is_read_or_refused_and_never_cut():
    assert paragraphs("a.html", "<font>" * 1500 + "deep") == ["deep"]
    assert "nests" in refusal("a.html", "top" + "<div>" * 5000 + "deep")
