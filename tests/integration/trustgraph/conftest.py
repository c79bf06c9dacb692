"""TrustGraph's official packages, unmodified, each release line in its own environment."""

import json
import os
import subprocess
import textwrap
from dataclasses import dataclass

import pytest

from benchmarks.servers import PEERS

PRELUDE = """
import asyncio, contextlib, importlib, io, json, os, sys
from trustgraph.api import Api
url, token = os.environ["TRUSTGRAPH_URL"], os.environ.get("TRUSTGRAPH_TOKEN")
api = Api(url=url, token=token)
out = {}

def command(name, *arguments):
    sys.argv = [name, *arguments]
    module = importlib.import_module("trustgraph.cli." + name[3:].replace("-", "_"))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        module.main()
    return printed.getvalue()
"""
EPILOGUE = "\nprint('\\n' + json.dumps(out, default=lambda v: getattr(v, '__dict__', str(v))))"


@dataclass(frozen=True)
class Official:
    """Runs the programs of one line against the server at `url`."""

    line: str

    def run(self, url, command, *arguments, token=None):
        """The command's stdout. Most report a failure there, as `Exception: ...`, and exit 0."""
        variables = {k: v for k, v in os.environ.items() if not k.startswith("TRUSTGRAPH_")}
        variables |= {"TRUSTGRAPH_URL": f"{url}/"} | ({"TRUSTGRAPH_TOKEN": token} if token else {})
        program = PEERS / f"trustgraph-{self.line}" / "bin" / command
        done = subprocess.run(
            [program, *map(str, arguments)],
            env=variables,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def python(self, url, code, token=None):
        """Runs a snippet that has `api`, `url` and `token`, and returns what it puts in `out`.

        Its `command(name, *arguments)` gives a command's stdout, and spares a process's start.
        """
        script = PRELUDE + textwrap.dedent(code) + EPILOGUE
        return json.loads(self.run(url, "python", "-c", script, token=token).splitlines()[-1])


@pytest.fixture(scope="session", params=["1.7", "2.11"])
def official(request):
    return Official(request.param)
