"""`headwater up` as a user starts it, with real Ray."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.servers import free_port

HEADWATER = str(Path(sys.executable).with_name("headwater"))
SMALL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


class Up:
    def __init__(self, folder, settings, *flags, program=HEADWATER, env=None):
        self.port, self.data, self.contacts = free_port(), folder / "data", folder / "contacts"
        self.url = f"http://127.0.0.1:{self.port}"
        self.stdout, self.stderr = folder / "stdout", folder / "stderr"
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
        audit = {"PYTHONPATH": Path(__file__).with_name("audit"), "CONTACTS_FILE": self.contacts}
        command = [program, "up", "--config=config.yaml", f"--port={self.port}", "--data=data"]
        with self.stdout.open("w") as stdout, self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                [*command, *flags],
                cwd=folder,
                env=os.environ | audit | (env or {}),
                stdout=stdout,
                stderr=stderr,
            )

    def wait_for(self, pattern, seconds=150):
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, said := self.stderr.read_text())):
            assert self.process.poll() is None, said
            assert time.monotonic() < deadline, said
            time.sleep(0.1)
        return found

    @property
    def ray_address(self):
        return self.wait_for(r"Ray is at (\S+),")[1]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def replica(self, deployment):
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if re.match(
                    rf"ray::ServeReplica:headwater:{deployment}\b", " ".join(process.cmdline())
                ):
                    return process
        raise AssertionError(f"{deployment} has no replica")

    def __enter__(self):
        try:
            self.wait_for("Headwater is ready")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


def survivors(processes, seconds=10):
    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (left := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left
