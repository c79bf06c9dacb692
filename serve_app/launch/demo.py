"""What `make run` shows: an answer about Headwater's own manual."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from serve_app import cli
from serve_app.access.keys import KeyStore, NewKey
from serve_app.config import Config
from serve_app.gateway.access import TOKEN_VARIABLE, has_keys, operator_token

COLLECTION = "demo"
QUESTION = "What does Headwater do when a caller hangs up in the middle of a stream?"
PASSAGES = "1"  # weaker matches lead the small model astray


def show_demo(config: Config, url: str) -> None:
    where = ["--url", url, "--collection", COLLECTION]
    _say(f"\nLoading Headwater's manual into the collection {COLLECTION}")
    with _admitted(config):
        if _run(["ingest", *_pages(), *where]) == 0:
            _say(f"\n$ headwater ask -C {COLLECTION} -d {PASSAGES} {QUESTION!r}")
            _run(["ask", QUESTION, "-d", PASSAGES, *where])
    if config.model_named(None).provider == "local":
        _say(
            "\nThe built-in model is a small one, so that it runs anywhere. For better answers,"
            "\nname another:  OPENAI_API_KEY=... make run ARGS='--model openai:gpt-4.1'"
        )
    _say(f"\nThe web page is at {url}/?collection={COLLECTION}&passages={PASSAGES}")
    _say(f"Still serving at {url}. Ctrl-C stops it.")


@contextmanager
def _admitted(config: Config) -> Iterator[None]:
    """Never makes a server's first key, which would close it."""
    if operator_token() or not has_keys(config):
        yield
        return
    store, before = KeyStore(config.data), os.environ.get(TOKEN_VARIABLE, "")
    key = store.create(NewKey(name="demo", role="write"))
    _say("The server has keys, so the demo makes one in the workspace default, and revokes it.")
    os.environ[TOKEN_VARIABLE] = key["key"]
    try:
        yield
    finally:
        os.environ[TOKEN_VARIABLE] = before
        store.revoke(key["id"])


def _run(arguments: list[str]) -> int:
    if (status := cli.main(arguments)) == cli.INTERRUPTED:
        raise KeyboardInterrupt
    return status


def _pages() -> list[str]:
    """A wheel has the pages inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    manual = package / "manual" if (package / "manual").is_dir() else package.parent / "docs"
    return sorted(map(str, manual.glob("*.md")))


def _say(text: str) -> None:
    print(text, file=sys.stderr)
