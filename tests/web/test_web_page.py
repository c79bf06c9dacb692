"""The page in Chromium, on the real gateway and services. Only the model is scripted."""

import re
import threading
import time
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from serve_app.access.keys import KeyStore, NewKey
from tests.support.browser import watched_page
from tests.support.provider import DROP, HANG, Script, answer, chunk, ending
from tests.support.server import Server

pytestmark = pytest.mark.integration

BOOK = b"# The Salt Ledger\n\nThe Salt Ledger is a novel by Mira Okonde."
AUTHOR = b"# Mira Okonde\n\nMira Okonde was born in Port Averil."
FACTS = b"@prefix : <urn:x:> . :Averil :liesOn :Tessel . :Tessel :flowsPast :Averil ."
TOKEN = "a-token-for-the-page"


@pytest.fixture
def page(browser, server):
    with watched_page(browser, server.url) as page:
        yield page


@pytest.fixture
def stocked(server):
    for name, content in {"book.md": BOOK, "author.md": AUTHOR}.items():
        store(server, name, content)


def store(server, name, content):
    urlopen(f"{server.url}/api/v1/documents?filename={name}", content).close()


def visit(page, query=""):
    page.goto(f"/{query}")
    expect(page.locator("#document-count")).to_contain_text("document")


def ask(page, question):
    turns = page.get_by_role("article")
    earlier = turns.count()
    page.get_by_label("Question").fill(question)
    page.keyboard.press("Enter")
    return turns.nth(earlier)


def finished(turn):
    expect(turn.locator(".facts")).to_be_visible()
    return turn


def button(within, name):
    return within.get_by_role("button", name=name)


def drop(page, name, text):
    files = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [name, text],
    )
    page.dispatch_event("main", "drop", {"dataTransfer": files})


def test_upload_ask_watch_the_answer_grow_open_a_citation_and_delete(page, provider):
    seen = threading.Event()

    def steps():
        yield "It is by **Mira"
        while not seen.is_set():
            yield 0.1
        yield from [" Okonde** [", "1] [9].", ending()]

    provider.play(Script(steps()))
    visit(page)
    with page.expect_file_chooser() as picking:
        button(page, "Add files").click()
    picking.value.set_files({"name": "a&b #1.md", "mimeType": "text/markdown", "buffer": BOOK})
    expect(page.get_by_role("list", name="Documents")).to_contain_text("a&b #1.md")

    turn = ask(page, "Who wrote The Salt Ledger?")
    expect(turn.locator("strong")).to_have_text("Mira")
    expect(button(page, "Stop")).to_be_visible()
    assert provider.calls[0].closed_at is None
    time.sleep(0.1)  # an answer that comes in a lump has no rate
    seen.set()
    expect(turn.locator(".facts")).to_contain_text(re.compile(r"first token in \d.*\d tokens/s"))
    expect(turn.locator(".answer")).to_have_text("It is by Mira Okonde 1 [9].")

    citation = button(turn, "Source 1: The Salt Ledger")
    citation.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("is a novel by Mira Okonde")
    page.keyboard.press("Escape")
    expect(citation).to_be_focused()

    button(page, "Delete The Salt Ledger").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator("#document-count")).to_have_text("0 documents")


def test_a_dropped_file_goes_to_the_chosen_collection_and_a_bad_one_says_why(page, server):
    visit(page)
    button(page, "New collection").click()
    page.get_by_role("dialog").get_by_label("Name").fill("Q&A")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Collection", exact=True)).to_have_value("Q&A")
    drop(page, "photo.xyz", "?")
    drop(page, "book.md", BOOK.decode())
    expect(page.get_by_role("list", name="Uploads")).to_contain_text(re.compile(r"xyz.*\.pdf"))
    expect(page.locator("#document-count")).to_have_text("1 document")
    page.reload()
    expect(page.get_by_role("list", name="Documents")).to_contain_text("The Salt Ledger")
    page.get_by_label("Collection", exact=True).select_option("default")
    expect(page.locator("#document-count")).to_have_text("0 documents")


@pytest.mark.parametrize("before", [[], ["So far"]], ids=["before any text", "midway"])
def test_stop_closes_the_providers_socket(page, provider, before):
    provider.play(Script([*before, HANG]))
    visit(page)
    turn = ask(page, "Go on")
    expect(turn.locator(".answer")).to_have_text("".join(before))
    wait_until(page, lambda: provider.calls)
    assert provider.calls[0].closed_at is None
    button(page, "Stop").click()
    expect(turn).to_contain_text("Stopped")
    wait_until(page, lambda: provider.calls[0].closed_at)
    expect(button(page, "Ask")).to_be_focused()


def wait_until(page, condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        page.wait_for_timeout(20)


def test_what_a_model_or_a_document_wrote_stays_text(page, provider, server):
    # The scripted model's own address stands for any other site.
    markup = f'<img src="{provider.url}/a" onerror="document.title=1"><script>close()</script>'
    store(server, "%3Cimg%20src=x%3E.txt", markup.encode())
    hostile = f"{markup} ![b]({provider.url}/b) [c](javascript:document.title=1) [1]"
    provider.play(Script([chunk(reasoning_content=markup), *hostile, ending()]))
    visit(page)
    turn = finished(ask(page, markup))
    expect(turn.locator(".answer")).to_have_text(
        f"{markup} Image: b [c](javascript:document.title=1) 1"
    )
    button(turn, "Source 1").click()
    expect(page.get_by_role("dialog")).to_contain_text(markup)
    assert page.locator("body img:not(.brand img), body script, [href^=javascript]").count() == 0
    assert page.title() == "Headwater"


def test_a_follow_up_carries_the_conversation_until_a_new_chat(page, provider):
    visit(page, "?model=openai:mock")
    finished(ask(page, "One"))
    finished(ask(page, "Two"))
    button(page, "New chat").click()
    finished(ask(page, "Three"))
    page.get_by_label("Service").select_option("Template")
    finished(ask(page, '{"question": "Four"}'))
    prompts = [call.prompt.strip() for call in provider.calls]
    assert prompts == ["One", "One\nHello, world\nTwo", "Three", "Four"]


def test_a_graph_answer_draws_its_subgraph(page, server, stocked):
    store(server, "facts.ttl", FACTS)
    visit(page, "?service=graph-rag")
    turn = finished(ask(page, "Where was the author of The Salt Ledger born? Near Averil?"))
    links, triples = turn.locator("svg").all()
    expect(triples.locator(".edge")).to_have_count(2)
    button(links, re.compile(r"The Salt Ledger, Mira Okonde, source \d: Mira Okonde")).press(" ")
    expect(page.get_by_role("dialog")).to_contain_text("born in Port Averil")


def test_the_agent_shows_its_steps_and_cites_its_tools_sources(page, provider, stocked):
    replies = [
        'Thought: Look it up.\nAction: search_documents\nArgs: {"question": "Mira Okonde born"}',
        "In Port Averil [1].",
        "Final Answer: Port Averil [1]",
    ]
    provider.play(lambda call: answer(replies.pop(0)))
    visit(page, "?service=agent")
    turn = ask(page, "Where was she born?")
    steps = ["Look it up.", "search_documents", "In Port Averil"]
    expect(finished(turn).locator(".steps li")).to_contain_text(steps)
    expect(button(turn, "Source 1: Mira Okonde")).to_be_visible()


def test_a_failure_is_shown_and_can_be_tried_again(page, provider):
    provider.play(Script(["Half", 0.05, DROP]))
    visit(page)
    turn = ask(page, "Go on")
    expect(turn).to_contain_text(re.compile("Half.*Incomplete"))
    provider.play(Script([b'{"error": {"message": "Slow down"}}'], 429, {}))
    button(turn, "Try again").click()
    expect(turn.get_by_role("alert")).to_contain_text("Slow down")
    provider.play(answer("Whole", finish="length"))
    button(turn, "Try again").click()
    expect(turn).to_contain_text(re.compile("Whole.*token limit"))
    assert provider.calls[-1].prompt == "Go on"


def test_sign_in_with_the_token(browser, config, monkeypatch):
    monkeypatch.setenv("HEADWATER_TOKEN", TOKEN)
    with Server(config) as server, watched_page(browser, server.url) as page:
        page.goto("/")
        button(page.get_by_role("dialog"), "Cancel").click()
        button(page.get_by_role("alert"), "Sign in").click()
        page.get_by_label("Key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("did not accept")
        page.get_by_label("Key").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#document-count")).to_have_text("0 documents")

        visit(page)
        drop(page, "book.md", BOOK.decode())
        expect(page.locator("#document-count")).to_have_text("1 document")
        expect(ask(page, "Hello")).to_contain_text("Hello, world")
        assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
        button(page, "Sign out").click()
        expect(page.get_by_label("Key")).to_be_visible()
        expect(page.get_by_role("article")).to_have_count(0)


@pytest.mark.parametrize("action", ["ask", "upload"])
def test_another_key_inherits_nothing(browser, config, provider, action):
    first, second = (KeyStore(config.data).create(NewKey(role="write"))["key"] for _ in "12")
    with Server(config) as server, watched_page(browser, server.url) as page:
        page.goto("/")
        page.get_by_label("Key").fill(first)
        page.keyboard.press("Enter")
        expect(page.locator("#document-count")).to_have_text("0 documents")
        finished(ask(page, "A secret"))

        page.evaluate("sessionStorage.setItem('headwater-key', 'no longer valid')")
        if action == "ask":
            ask(page, "Another secret")
        else:
            drop(page, "book.md", BOOK.decode())
        page.get_by_label("Key").fill(second)
        page.keyboard.press("Enter")
        expect(page.get_by_role("article")).to_have_count(0)
        expect(page.locator("#document-count")).to_have_text("0 documents")
        finished(ask(page, "Hello"))
        assert ["secret" in call.prompt for call in provider.calls] == [True, False]


def test_a_key_that_may_only_ask_is_told_why_it_cannot_upload(browser, config):
    key = KeyStore(config.data).create(NewKey(role="ask"))["key"]
    with Server(config) as server, watched_page(browser, server.url) as page:
        page.goto("/")
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#document-count")).to_have_text("0 documents")
        drop(page, "book.md", BOOK.decode())
        expect(page.get_by_role("list", name="Uploads")).to_contain_text("write")
        expect(ask(page, "Hello")).to_contain_text("Hello, world")


def test_nothing_runs_off_a_phones_screen(browser, server, provider, stocked):
    wide = "wide" * 50
    provider.play(answer(f"{wide}\n```\n{wide}\n```\n|a|b|\n|-|-|\n|{wide}|c|"))
    with watched_page(browser, server.url, viewport={"width": 340, "height": 640}) as page:
        visit(page, "?service=graph-rag")
        turn = finished(ask(page, f"Where was the author of The Salt Ledger born? {wide}"))
        expect(turn.locator("svg")).to_be_visible()
        for part in ["html", "#scroller", "#composer"]:
            assert page.locator(part).evaluate("e => e.scrollWidth <= e.clientWidth"), part
        button(page, "Library").click()
        expect(button(page, "Delete Mira Okonde")).to_be_in_viewport()
