import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from serve_app.errors import SetupError
from serve_app.user_code import in_thread, loading
from tests.support.wire import until


def load(path):
    with loading(path) as named:
        return named


def test_a_file_runs_once_and_is_kept_apart_from_its_namesakes(tmp_path):
    files = [tmp_path / folder / "json.py" for folder in "ab"]
    for file in files:
        file.parent.mkdir()
        file.write_text("class Mine: pass")
    first, second, again = (load(f"{file}:Mine") for file in [*files, files[0]])
    assert first is again
    assert len({first.__module__, second.__module__, "json"}) == 3
    assert load("json:loads")("1") == 1


@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit(2)"])
def test_a_file_that_fails_midway_is_never_half_loaded(tmp_path, fault):
    (file := tmp_path / "mine.py").write_text(f"early = 1\n{fault}")
    for _ in range(2):
        with pytest.raises(SetupError, match=r"cannot load .*: (ZeroDivisionError|SystemExit)"):
            load(f"{file}:early")


@pytest.mark.parametrize("shared", [False, True])
async def test_a_generator_that_is_left_closes_when_its_step_returns(shared):
    blocked, release, closers = threading.Event(), threading.Event(), []

    def values():
        try:
            yield 1
            blocked.set()
            release.wait(5)
            yield 2
        finally:
            closers.append(threading.current_thread())

    with ThreadPoolExecutor(2) as pool:
        generator = values()
        stream = in_thread(generator, pool if shared else None)
        assert await anext(stream) == 1
        waiting = asyncio.ensure_future(anext(stream))
        await until(blocked.is_set)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert not closers
        release.set()
        await until(lambda: closers)
        assert closers != [threading.current_thread()]
        await until(lambda: closers[0].is_alive() == shared)
