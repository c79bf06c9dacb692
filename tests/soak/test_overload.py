"""Finds the load that the server holds, and then offers it three times that."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.servers import mock_model
from tests.quota.support import new_key
from tests.support.up import Up

FIRST_GUESS = int(os.environ.get("SOAK_STREAMS", 800))

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]


def test_at_three_times_its_load_the_admitted_streams_hold(tmp_path, capsys):
    key = new_key(tmp_path / "data", open_streams=10**6, tokens_per_minute=10**9)

    def load(*flags):
        """The figures of each try, and the highest level that held."""
        token = key["authorization"].removeprefix("Bearer ")
        command = [sys.executable, "-m", "benchmarks.load", up.url, f"--token={token}", *flags]
        lines = subprocess.check_output(command, text=True)
        with capsys.disabled():
            print(f"\n{' '.join(flags)}\n{lines}")
        *tries, verdict = map(json.loads, lines.splitlines())
        return tries, verdict["streams_held"]

    with mock_model() as model:
        settings = {"model": "openai:mock", "models": {"openai:mock": {"base_url": model}}}
        # Without refusals, or a server that refused too soon would set itself an easy task.
        with Up(tmp_path, settings | {"limits": {"overload": {"max_lag": None}}}) as up:
            _, most = load(f"--streams={FIRST_GUESS}", "--search=180")
        assert most
        with Up(tmp_path, settings) as up:
            _, unrefused = load(f"--streams={most * 3 // 4}")
            tries, held = load(f"--streams={3 * most}", "--refusals-ok")
    assert unrefused, "a load well within what the server holds was refused, or ran late"
    assert held
    assert tries[-1]["refusals"]
    assert tries[-1]["refusal_ms_p99"] < 250
