"""The page's Markdown renderer and event reader, run in Chromium."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from serve_app.config import Config
from tests.support.browser import watched_page
from tests.support.server import Server

pytestmark = pytest.mark.integration

HARNESS = """async () => {
    const { Markdown } = await import("./web/markdown.js");
    const { EventReader } = await import("./web/sse.js");
    window.render = (pieces) => {
        const root = document.createElement("div");
        const markdown = new Markdown(root, (number) => `{${number}}`);
        for (const piece of pieces) markdown.write(piece);
        const growing = root.innerHTML;
        markdown.end();
        const tags = [...new Set([...root.querySelectorAll("*")].map((each) => each.localName))];
        return { growing, ended: root.innerHTML, tags, nodes: root.firstChild?.childNodes.length };
    };
    window.readEvents = (pieces) => {
        const reader = new EventReader();
        return pieces.flatMap((piece) => reader.read(piece));
    };
    // Counts the matches tried, the characters searched and the nodes added.
    window.work = (text, step) => {
        const root = document.createElement("div");
        const markdown = new Markdown(root);
        const { exec } = RegExp.prototype, { append } = Element.prototype;
        let steps = 0;
        RegExp.prototype.exec = function (text) {
            const from = this.lastIndex, found = exec.call(this, text);
            steps += 1 + (this.global ? (found ? this.lastIndex : text.length) - from : 0);
            return found;
        };
        Element.prototype.append = function (...nodes) {
            steps += nodes.length;
            append.apply(this, nodes);
        };
        for (let at = 0; at < text.length; at += step) markdown.write(text.slice(at, at + step));
        markdown.end();
        RegExp.prototype.exec = exec;
        Element.prototype.append = append;
        return { steps, tooDeep: root.querySelector("*>".repeat(70) + "*") !== null };
    };
}"""
TAGS = re.compile(
    "p|br|em|strong|del|code|a|h[3-6r]|pre|blockquote|[uo]l|li|div|t(able|head|body|[rhd])"
)


@pytest.fixture(scope="module")
def page(browser, running_provider, tmp_path_factory):
    data = {"data": str(tmp_path_factory.mktemp("data"))}
    with (
        Server(Config.checked(running_provider.settings() | data), "llm", "library") as server,
        watched_page(browser, server.url) as page,
    ):
        page.goto("/")
        page.evaluate(HARNESS)
        yield page


def render(page, *pieces):
    return page.evaluate("pieces => render(pieces)", list(pieces))


def p(inside):
    return f"<p>{inside}</p>"


def a(href, label):
    return f'<a href="{href}" title="{href}" target="_blank" rel="noreferrer">{label}</a>'


def table(head, rows):
    return f'<div class="table"><table><thead>{head}</thead><tbody>{rows}</tbody></table></div>'


URL = "https://example.test/a"
EXAMPLES = {
    "one\r\ntwo\n\nthree": p("one<br>two") + p("three"),
    "# A *b*\n#### C\n#tag": "<h3>A <em>b</em></h3><h6>C</h6>" + p("#tag"),
    "**a *b* c** ~~d~~": p("<strong>a <em>b</em> c</strong> <del>d</del>"),
    "***a*** *b**c**d*": p("<em><strong>a</strong></em> <em>b<strong>c</strong>d</em>"),
    "**Note:** 这是**重点**。": p("<strong>Note:</strong> 这是<strong>重点</strong>。"),
    "a_b_c 2*3*4 a * b ~5 **open": p("a_b_c 2*3*4 a * b ~5 **open"),
    r"\*a\* `*b*` `` ` `` `c": p("*a* <code>*b*</code> <code>`</code> `c"),
    "x [1][2, 3] `[4]` [a]": p("x {1}{2}{3} <code>[4]</code> [a]"),
    f'[*a*]({URL}_(b) "t") [1]({URL})': p(f"{a(URL + '_(b)', '<em>a</em>')} {a(URL, 1)}"),
    f"({URL}), <{URL}>, {URL}.": p(f"({a(URL, URL)}), {a(URL, URL)}, {a(URL, URL)}."),
    f"[{URL}/b]({URL})": p(a(URL, URL + "/b")),
    f"![cat]({URL})": p(a(URL, "Image: cat")),
    "[a](javascript:b()) [c](/d) [e](data:,f)": p("[a](javascript:b()) [c](/d) [e](data:,f)"),
    "<b onclick=a()>&amp;": p("&lt;b onclick=a()&gt;&amp;amp;"),
    "- a\n  - b\n\n- c": f"<ul><li>{p('a')}<ul><li>{p('b')}</li></ul></li><li>{p('c')}</li></ul>",
    "3. a\n  * b\nc": f'<ol start="3"><li>{p("a")}<ul><li>{p("b")}</li></ul></li></ol>{p("c")}',
    "- ```\n  a\n  ```": "<ul><li><pre><code>a</code></pre></li></ul>",
    "> a\n>> b": f"<blockquote>{p('a')}<blockquote>{p('b')}</blockquote></blockquote>",
    "````md\n\n```\n\t# *a*\n````\n* * *": "<pre><code>\n```\n\t# *a*</code></pre><hr>",
    "t\n| a | b |\n|---|--:|\n| `c` | d \\| e |\nf": p("t")
    + table(
        '<tr><th>a</th><th class="right">b</th></tr>',
        '<tr><td><code>c</code></td><td class="right">d | e</td></tr>',
    )
    + p("f"),
    "a | b\nc | d": p("a | b<br>c | d"),
}


def test_each_construct_renders_whole_and_by_the_character(page):
    assert {text: render(page, text)["ended"] for text in EXAMPLES} == EXAMPLES
    assert {text: render(page, *text)["ended"] for text in EXAMPLES} == EXAMPLES


def test_an_unfinished_line_shows_without_its_marks(page):
    assert render(page, "a **b `c")["growing"] == p("a <strong>b <code>c</code></strong>")
    assert render(page, "```\na\n``")["growing"] == "<pre><code>a</code></pre>"


def test_stray_marks_make_no_nodes_of_their_own(page):
    assert render(page, "a" + "[" * 3000)["nodes"] == 1


def test_a_very_long_line_loses_nothing(page):
    for line in ["word " * 3000 + "end", "a" + "🌊" * 5000]:
        assert render(page, line)["ended"] == p(line)
        assert render(page, f"```\n{line}")["ended"] == f"<pre><code>{line}</code></pre>"


def cut(text, data):
    places = sorted(data.draw(st.lists(st.integers(0, len(text)), min_size=1, max_size=40)))
    return [text[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


MARKS = [
    *"\n\n\n\r\t *_`|[]()\\<a1🌊",
    "**",
    "~~",
    "\n```",
    "\n> ",
    "\n- ",
    "\n  ",
    "\n1. ",
    "\n# ",
]
FRAGMENTS = [*MARKS, *EXAMPLES, "\n|-|-|\n", "\n|a|b|", f"]({URL})", "long *line " * 380]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=5, max_size=40).map("".join), st.data())
def test_the_dom_is_the_same_however_the_text_is_cut(page, text, data):
    whole = render(page, text)
    assert render(page, *cut(text, data)) == whole
    assert all(map(TAGS.fullmatch, whole["tags"]))


@pytest.mark.parametrize(
    "unit", ["*a ", "*a _b ", "[", "[a](", "`a`` ", "> ", "- ", "a|b\n-|-\n", "|", "**a *b ", "a\n"]
)
def test_work_grows_in_step_with_hostile_text(page, unit):
    small, large = (
        page.evaluate("text => work(text, 1000)", unit * (size // len(unit)))
        for size in (16_000, 64_000)
    )
    assert large["steps"] < 6 * small["steps"]  # quadratic work would be 16 times as much
    assert not large["tooDeep"]


@given(st.lists(st.text()), st.data())
def test_events_are_the_same_however_the_stream_is_cut(page, texts, data):
    events = (f": keep-alive\n\ndata: {json.dumps(t, ensure_ascii=False)}\n\n" for t in texts)
    assert page.evaluate("pieces => readEvents(pieces)", cut("".join(events), data)) == texts
