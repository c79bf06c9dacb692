import os
import shutil
import sys

import pytest

from tests.cli.support import on_a_terminal

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], ""),
    "zsh": (["zsh", "-f"], "autoload -U compinit; compinit -u -D; "),
}
TYPED = {
    "ing\t": "ingest",
    "ingest lea\tscr\t": "ingest lease.txt script",
    "ask --max-p\t": "ask --max-path-length",
    "llm --sy\t": "llm --system",
    "docs coll\t": "docs collections",
    "up --data sto\t": "up --data store",
    "chat --ag\t": "chat --agent",
}


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=pytest.mark.integration)])
def test_tab_completes_in_a_real_shell(run, shell, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/integration/zsh/bin", prepend=os.pathsep)
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").mkdir()
    (tmp_path / "lease.txt").touch()
    (tmp_path / "script").write_text(run("completion", shell)[1])
    command, set_up = SHELLS[shell]
    with on_a_terminal(*command, HOME=str(tmp_path)) as screen:
        screen.type(f'{set_up}eval "$(cat script)"; headwater() {{ echo "ran:"": $*;"; }}\r')
        for keys, completed in TYPED.items():
            screen.type(f"headwater {keys}\r")
            screen.until("ran:: ")
            assert screen.until(";").rstrip("/") == completed
