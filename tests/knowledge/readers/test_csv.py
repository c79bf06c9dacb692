import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.knowledge.readers.support import paragraphs, refusal

ROWS = ["name | price", "name: Red clay; price: 1,50", "name: Slip; price: 007"]


@pytest.mark.parametrize(
    "content",
    [
        'name,price\nRed clay,"1,50"\nSlip,007',
        'name, price\n"Red\nclay", "1,50"\n\n,\nSlip, 007,\n',
        "name;price\nRed clay;1,50\nSlip;007\n",
        "name\tprice\nRed clay\t1,50\nSlip\t007\n",
        'sep=;\nname;price\nRed clay;1,50\nSlip;="007"\n',
        ',name,price\n,Red clay,"1,50"\n,Slip,007\n',
    ],
)
def test_each_value_comes_with_its_column(content):
    assert paragraphs("a.csv", content) == ROWS


@pytest.mark.parametrize("title", ["Prices, in euros\n\n", "Prices, in euros;\n;\n"])
def test_a_title_row_is_text_and_no_header(title):
    content = f"{title}name;price\nRed clay;1,50\nSlip;007\n"
    assert paragraphs("a.csv", content) == ["Prices, in euros", *ROWS]


@pytest.mark.parametrize(
    ("content", "last_row"),
    [
        (",a\n0,x\n1,y\n", "1; a: y"),
        ("a,b\n1,2\n3,4,5\n", "a: 3; b: 4; 5"),
        ("a,b,c\n1\n", "a: 1"),
        ('a,b\n"Big" Jo,5" nail\n1,2\n"Al" Bo,3\n', 'a: "Al" Bo; b: 3'),
        ('a\tb\n"open\t1\nnext\t2\n', "a: next; b: 2"),
        ("note\n" + "plain\n" * 9 + "red, or blue\n", "note: red, or blue"),
    ],
)
def test_an_uneven_table_loses_and_misnames_nothing(content, last_row):
    assert paragraphs("a.csv", content)[-1] == last_row


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1,-2.5,3e4\n4,5,six\n", ["1 | -2.5 | 3e4", "4 | 5 | six"]),
        ("1,5;2,5\n3,5;4,5\n", ["1,5 | 2,5", "3,5 | 4,5"]),
        ("7\n8\n", ["7", "8"]),
        ("Readings\n1,2\n3,4\n", ["Readings", "1 | 2", "3 | 4"]),
        ("town,2020\nSaltby,4\n", ["town | 2020", "town: Saltby; 2020: 4"]),
    ],
)
def test_a_row_of_numbers_is_no_header(content, rows):
    assert paragraphs("a.csv", content) == rows


def test_an_unclosed_quote_is_refused_by_its_line():
    assert "line 4 has a stray quote" in refusal("a.csv", 'a,b\n"x\ny",1\n"open,2\nz,3\n')


CELLS = st.text('ab1é ,;|\t"\n', max_size=8)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=9), st.sampled_from(",;\t"))
def test_whatever_is_written_as_csv_comes_back(cells, delimiter):
    rows = [(f"k{key}", f"v{value}") for key, value in cells]
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("key", "value"), *rows])
    assert paragraphs("a.csv", written.getvalue())[1:] == [
        f"key: {' '.join(key.split())}; value: {' '.join(value.split())}" for key, value in rows
    ]
