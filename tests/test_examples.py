"""Runs each page's examples, in order, against a gateway with the scripted provider."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import msgpack
import pytest

from benchmarks.servers import PEERS
from serve_app.access.local_servers import announce
from serve_app.cli.arguments import parse
from serve_app.config import Config
from tests.support.examples import PAGES, PROGRAMS, examples_of
from tests.support.provider import answer

ON_RAY = "needs Ray: tests/ray_serve/test_handles.py runs it"
MACHINES = "needs a cluster's machines: see `make test-deploy`"
# How each example that is not run here begins, and why. Of `headwater up`, the flags are checked.
NOT_RUN = {
    "README.md": {
        "make run": "tests/integration/test_make_run.py runs it",
        "make test": "CI runs it",
    },
    "clusters.md": {
        "$EDITOR": "needs a person",
        "ray ": MACHINES,
        "kubectl ": MACHINES,
        "docker ": "needs a Docker engine and a registry",
        "sudo make test-deploy": "is a test suite",
    },
    "command-line.md": {"pandoc ": "needs pandoc"},
    "models.md": {"VLLM_TEST_MODEL=": "is a test suite"},
    "performance.md": {"make bench": "is a benchmark"},
    "pulsar.md": {"PULSAR_URL=": "is a test suite"},
    "ray-handles.md": dict.fromkeys(
        ("import ray\n", "import asyncio\n", "from ray import", "from deployments."), ON_RAY
    ),
    "retrieval.md": {"python -m benchmarks.": "is a benchmark, and needs its data sets"},
    "sizing.md": {"python -m benchmarks.": "is a benchmark"},
    "trustgraph.md": {
        "tg-set-mcp-tool ": "names an MCP server that does not exist",
        "tg-set-tool ": "needs that MCP server",
    },
}
# What a page takes for granted.
BEFORE = {
    **dict.fromkeys(("openai-api.md", "retrieval.md", "trustgraph.md"), "headwater ingest notes"),
    "command-line.md": "headwater ingest notes; git init -q; git add notes; echo . >> notes/a.md",
}
UP = re.compile(r"(?:\w+=\S+ )*headwater (up\b.*)", re.DOTALL)
# Neither a stream that fails nor TrustGraph's commands set an exit status.
FAILURE = re.compile(r'"error": ?\{|^Exception|^Traceback', re.MULTILINE)


def is_run(page, example):
    return not example.code.startswith(tuple(NOT_RUN.get(page.name, ())))


def test_every_exception_is_for_an_example_that_exists():
    found = {page.name: list(examples_of(page)) for page in PAGES}
    for name, beginnings in NOT_RUN.items():
        for beginning in beginnings:
            assert any(each.code.startswith(beginning) for each in found[name]), (name, beginning)


@pytest.fixture
def config(provider, tmp_path):
    """The model has the name that the manual gives it."""
    models = {"openai:gpt-4.1": {"base_url": provider.url}}
    return Config.checked({"model": "openai:gpt-4.1", "models": models, "data": f"{tmp_path}/data"})


@pytest.fixture
def home(tmp_path):
    """A reader's folder, with the files that the examples name."""
    from fpdf import FPDF

    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="The Wend rises on Harter Fell.")
    terms = [{"t": "i", "i": "urn:x:Wend"}, {"t": "i", "i": "urn:x:in"}, {"t": "l", "v": "Kelby"}]
    core = [
        "t",
        {"m": {"i": "urn:doc", "m": "urn:doc"}, "t": [dict(zip("spo", terms, strict=True))]},
    ]
    files = {
        "notes/a.md": b"The lease ends on 31 March.",
        "notes.txt": b"Edda Voss built the mill at Oxby.",
        "handbook/leave.md": b"You get 28 days of leave a year.",
        "question.txt": b"What is a delta?",
        "notes.pdf": pdf.output(),
        "survey.pdf": pdf.output(),
        "rivers.ttl": b'<urn:x:Wend> <urn:x:risesOn> "Harter Fell" .',
        "rivers.core": msgpack.packb(core),
        ".curlrc": b"fail-with-body\nno-progress-meter\n",
    }
    folder = tmp_path / "home"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / ".venv").symlink_to(sys.prefix)
    (folder / "node_modules").symlink_to(PEERS / "openai-node" / "node_modules")
    return folder


def reply_to(call):
    if "Final Answer:" in call.prompt:
        return answer("Thought: I know.\nFinal Answer: ", "Edda Voss")
    return (
        answer('{"relationships": []}') if "JSON" in call.prompt else answer("Hello", ", ", "world")
    )


def script_of(page, url, home):
    lines = ["set -eu -o pipefail", BEFORE.get(page.name, "")]
    for number, example in enumerate(examples_of(page)):
        code = re.sub(r"(127\.0\.0\.1|localhost):8088", url.removeprefix("http://"), example.code)
        if up := UP.fullmatch(code):
            parse(shlex.split(up[1], comments=True))
        elif is_run(page, example):
            lines.append(f"echo {shlex.quote(f'$ {code.splitlines()[0]}')}")
            if ending := PROGRAMS.get(example.language):
                (home / f"example{number}.{ending}").write_text(code)
                code = f"{'python' if ending == 'py' else 'node'} example{number}.{ending}"
            lines.append(code)
    return "\n".join(lines)


@pytest.mark.integration
@pytest.mark.parametrize("page", [page for page in PAGES if "```" in page.read_text()], ids=str)
def test_the_examples_run(page, home, provider, server, monkeypatch):
    if not any(is_run(page, example) for example in examples_of(page)):
        pytest.skip("nothing on this page can run here")
    provider.play(reply_to)
    # As `headwater up` does, so that `headwater keys` finds the reader's own server.
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".local" / "state"))
    announce(server.config.model_copy(update={"port": urlsplit(server.url).port}))
    (home / "script").write_text(script_of(page, server.url, home))
    programs = Path(sys.executable).parent, os.environ["PATH"], PEERS / "trustgraph-2.11" / "bin"
    variables = {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, programs)),
        "HEADWATER_URL": server.url,
        "HEADWATER_DATA": server.config.data,
        "TRUSTGRAPH_URL": f"{server.url}/",
    }
    ran = subprocess.run(
        ["bash", "script"],
        cwd=home,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(ran.stdout)
    assert ran.returncode == 0
    assert not FAILURE.search(ran.stdout)
