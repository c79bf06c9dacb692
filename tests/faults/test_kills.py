"""SIGKILL loses nothing that was acknowledged, and leaves nothing half done."""

import asyncio
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from serve_app.knowledge import library
from serve_app.knowledge.store import Store
from serve_app.stored.store import read_snapshot
from tests.faults.victim import CONFIG_PARTS, KINDS, passages_of, setting_of
from tests.support.wire import until


async def run_and_kill(data, number, aim):
    """What it printed. It dies some milliseconds into a change of the kind `aim`."""
    chance, lines = random.Random(number), []
    command = (sys.executable, "-m", "tests.faults.victim", data, str(number))
    victim = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        async with asyncio.timeout(120):
            to_go = chance.randrange(5, 40)
            while line := (await victim.stdout.readline()).decode():
                lines.append(line)
                to_go -= line.startswith("done") and " default/" in line
                if to_go <= 0 and line.startswith(f"begin {aim} "):
                    break
            await asyncio.sleep(0.1 * chance.random() ** 3)
    finally:
        if victim.returncode is None:
            victim.kill()
    lines += (await victim.communicate())[0].decode().splitlines()
    assert victim.returncode == -signal.SIGKILL, "it failed by itself"
    return [line.split() for line in lines]


async def editions_after_a_restart(config, copy):
    """On a copy, so that the next victim has to recover too, while it is being written to."""
    shutil.copytree(config.data, copy)
    config, found = config.model_copy(update={"data": str(copy)}), {}
    async with library.open_service(config, None):
        await until(lambda: not list(Path(copy).glob("*/*/library/backlog/[!.]*")), 120)
    for name in ("default", "brief"):
        documents = defaultdict(list)
        if collection := await Store(config).find("default", name):
            rows = await collection.read(["document_id", "position", "text", "vector"])
            for row in rows.sort_by("position").to_pylist():
                documents[row["document_id"]].append(row["text"].splitlines()[-1])
        for document_id, passages in documents.items():
            edition = found[f"{name}/{document_id}"] = int(passages[0].split()[1])
            assert passages == passages_of(edition)
    settings = read_snapshot(config.data, "default", None)
    for key in {key for part in CONFIG_PARTS for key in settings.of(part)}:
        [value] = {settings.of(part).get(key) for part in CONFIG_PARTS}
        edition = found[f"config/{key}"] = int(value.split()[0])
        assert value == setting_of(edition)
    shutil.rmtree(copy)
    return found


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    "kills",
    [pytest.param(7, marks=pytest.mark.integration), pytest.param(50, marks=pytest.mark.soak)],
)
async def test_kills_lose_nothing_and_leave_no_half(config, tmp_path, kills):
    found, acknowledged, interrupted = {}, Counter(), Counter()
    for number in range(kills):
        allowed = defaultdict(lambda: {0}, {key: {edition} for key, edition in found.items()})
        running = Counter()
        aim = KINDS[number % len(KINDS)]
        for word, kind, key, edition in await run_and_kill(config.data, number, aim):
            if word == "begin":
                allowed[key].add(int(edition))
                running[kind] += 1
            else:
                allowed[key] = {int(edition)}
                running[kind] -= 1
                acknowledged[kind] += 1
        interrupted.update(list(+running))
        found = await editions_after_a_restart(config, tmp_path / "copy")
        for key in {*allowed, *found}:
            assert found.get(key, 0) in allowed[key], f"{key}, after kill {number}"
    print(f"acknowledged: {dict(acknowledged)}\nkills during each: {dict(interrupted)}")
    assert set(acknowledged) == set(KINDS)
