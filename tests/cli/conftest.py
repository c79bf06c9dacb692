import os
import sys

import pytest

from serve_app.cli import main
from tests.client.support import vacated_url
from tests.support.server import Server


@pytest.fixture(autouse=True)
def never_a_developers_own_server(monkeypatch):
    monkeypatch.setenv("HEADWATER_URL", vacated_url())


@pytest.fixture
def answering(config, monkeypatch):
    with Server(config, "prompt") as server:
        monkeypatch.setenv("HEADWATER_URL", server.url)
        yield server


@pytest.fixture
def run(capfd, monkeypatch):
    """Runs a command in this process, and gives its status, stdout and stderr."""

    def run(*argv, piped=b""):
        reading, writing = os.pipe()
        os.write(writing, piped)
        os.close(writing)
        capfd.readouterr()
        with os.fdopen(reading) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            try:
                status = main([str(argument) for argument in argv])
            except SystemExit as exit:
                status = exit.code
        return (status, *capfd.readouterr())

    return run
