import subprocess
from pathlib import Path

import pytest

from tests.support.up import Up

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_serves_and_answers_outside_the_checkout(source, provider, tmp_path):
    program = Path(f".venv/integration/{source}/bin/headwater").absolute()
    with Up(tmp_path, provider.settings(), "--demo", program=program) as up:
        up.wait_for("Still serving")
        command = [program, "ask", "What is a trunk?", "-C", "demo", "-u", up.url]
        asked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        processes = up.descendants()
    assert asked.stdout == "Hello, world\n", asked.stderr
    assert "site-packages/serve_app/manual/architecture.md" in asked.stderr
    assert up.process.returncode == 0
    assert not any(p.is_running() and p.status() != "zombie" for p in processes)
