import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from serve_app.cli import uploads
from serve_app.cli.files import Selection
from serve_app.client import Client
from serve_app.client.failures import refusal
from serve_app.errors import HeadwaterError
from serve_app.events import Progress
from tests.access.support import make_key
from tests.support.server import Server


@pytest.fixture
def notes(tmp_path, monkeypatch):
    for name in ("otters.md", "deep/BEAVERS.TXT", "photo.xyz", ".secret.md", ".git/log.txt"):
        path = tmp_path / "notes" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{path.stem} live by rivers.")
    monkeypatch.chdir(tmp_path / "notes")
    return Path.cwd()


def test_which_files_are_sent(notes):
    os.mkfifo("pipe.md")
    Path("~$report.docx").write_text("Word's lock")
    Path("loop").symlink_to(notes)
    Path("same.md").symlink_to("otters.md")
    found = Selection([".", "deep/../otters.md"])
    assert list(found.files) == [str(notes / "otters.md"), str(notes / "deep/BEAVERS.TXT")]
    assert (found.other_formats, found.linked_folders) == (2, [Path("loop")])
    assert len(Selection([".secret.md", "photo.xyz", ".git"]).files) == 3
    assert not Selection([""]).files


def test_ingest_then_ask(run, notes, server, provider):
    where = ("-u", server.url, "-C", "animals")
    status, out, err = run("ingest", ".", *where)
    assert (status, out) == (0, "Collection animals: 2 added\n")
    assert "Skipped 1 file " in err
    assert "/2] otters.md: added, 1 passage\n" in err

    _, out, _ = run("ingest", notes, "-", "--name", "voles.txt", *where, piped=b"Voles dig.")
    assert out == "Collection animals: 2 unchanged, 1 added\n"

    status, out, err = run("ask", "-d", "1", *where, piped=b"Where do otters live?")
    assert (status, out) == (0, "Hello, world\n")
    assert err.startswith("\nSources:\n  [1] ") and err.endswith(f"({notes / 'otters.md'})\n")
    assert "otters live by rivers" in provider.calls[0].prompt


def test_a_failure_is_named_and_the_others_go_on(run, notes, server):
    Path("binary.txt").write_bytes(bytes(range(256)))
    status, out, err = run("ingest", "gone.md", "binary.txt", "otters.md", "-u", server.url)
    assert (status, out) == (1, "Collection default: 2 failed, 1 added\n")
    _, binary, missing = sorted(err.splitlines())
    assert missing == "headwater: gone.md: No such file or directory"
    assert binary.startswith("headwater: binary.txt: ") and "not text" in binary


def test_a_path_that_cannot_be_looked_up_fails_alone(run, notes, server):
    status, out, err = run("ingest", f"{'x' * 300}.txt", "otters.md", "-u", server.url)
    assert (status, out) == (1, "Collection default: 1 failed, 1 added\n")
    assert "x.txt: File name too long" in err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8(run, notes, server):
    name = os.fsdecode(b"caf\xe9.txt")
    Path(name).write_text("Open at nine.")
    assert run("ingest", name, "-u", server.url)[:2] == (0, "Collection default: 1 added\n")
    assert run("docs", "-u", server.url)[1].startswith(f"{notes}/caf\\xe9.txt\t")
    assert run("docs", "delete", name, "-u", server.url)[0] == 0


def test_one_file_does_not_replace_the_records_of_another(run, notes, server):
    otters = '{"id": 1, "title": "Otters", "text": "They swim."}\n'
    Path("a.jsonl").write_text(otters)
    Path("b.jsonl").write_text('{"id": "1", "title": "Kilns", "text": "They are hot."}\n')
    Path("c.jsonl").write_text("no record")
    piped = (otters + '{"id": 2, "title": "Voles", "text": "They dig."}').encode()
    paths = ("a.jsonl", "b.jsonl", "c.jsonl", "-", "--name", "both.jsonl")
    status, _, err = run("ingest", *paths, "-u", server.url, piped=piped)
    assert (status, err.count("headwater: ")) == (1, 2)
    assert "b.jsonl: the id '1' belongs to another record in a.jsonl" in err
    assert "c.jsonl: cannot read" in err
    assert run("docs", "-u", server.url)[1] == "1\tOtters\t1 passage\n2\tVoles\t1 passage\n"


@pytest.mark.parametrize(
    ("paths", "cause"),
    [(["otters.md", "deep"], "headwater up"), (["empty"], "nothing to ingest"), (["-"], "--name")],
)
def test_what_stops_every_file_is_one_line(run, notes, paths, cause):
    Path("empty").mkdir()
    status, out, err = run("ingest", *paths)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err


def test_it_waits_out_a_key_s_limit(run, notes, config, monkeypatch):
    with Server(config) as server:
        key = make_key(server, limits={"requests_per_minute": 60})["key"]
        monkeypatch.setenv("HEADWATER_TOKEN", key)
        client = Client(server.url, token=key)
        with pytest.raises(HeadwaterError, match="requests"):
            for _ in range(1000):
                client.models()
        status, out, err = run("ingest", ".", "-u", server.url)
    assert (status, out) == (0, "Collection default: 2 added\n")
    assert err.count("Waiting whenever the server asks: ") == 1


@pytest.fixture
def waits(monkeypatch):
    waits = []
    clock = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits))
    monkeypatch.setattr(uploads, "time", clock)
    return waits


def upload(patience, *steps):
    """An error ends one attempt, and the next goes on from there."""
    steps = iter(steps)

    def send():
        for step in steps:
            if isinstance(step, Exception):
                raise step
            yield step

    return list(patience.sending(send))


def test_it_waits_as_long_as_it_is_told(waits):
    refusals = refusal("u", 429, 7), refusal("u", 503, 2), refusal("u", 429, None)
    assert upload(uploads.Patience(), *refusals, Progress("read"))[-1] == Progress("read")
    assert waits == [7, 2, 1]


@pytest.mark.parametrize(
    "steps",
    [
        [refusal("u", 503, None)],
        [refusal("u", 413, 1)],
        [refusal("u", 429, 3600)],
        [HeadwaterError("rate-limited", "no credit is left", retryable=False)],
        [Progress("read"), refusal("u", 429, 1)],
    ],
)
def test_what_is_not_waited_for(waits, steps):
    with pytest.raises(HeadwaterError):
        upload(uploads.Patience(), *steps)
    assert not waits


def test_patience_is_shared_and_lasts_while_files_move(waits):
    patience, busy = uploads.Patience(), refusal("u", 503, 100)
    for _ in range(2):
        upload(patience, busy, busy, Progress("read"))
    for _ in range(2):
        with pytest.raises(HeadwaterError):
            upload(patience, *[busy] * 9)
    assert waits == [100] * (4 + 3)
