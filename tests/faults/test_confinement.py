import asyncio
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from serve_app.confinement import Confinement, CrashError
from tests.support.wire import until

LIMITS = {"memory": 2**28, "seconds": 60}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_child_outlasts_an_error_and_is_replaced_after_a_crash():
    children = Confinement(at_once=1)
    first = await children.run(os.getpid, **LIMITS)
    with pytest.raises(ValueError, match="invalid literal"):
        await children.run(int, "x", **LIMITS)
    assert await children.run(os.getpid, **LIMITS) == first != os.getpid()
    with pytest.raises(CrashError, match="status -9"):
        await children.run(signal.raise_signal, signal.SIGKILL, **LIMITS)
    assert await children.run(os.getpid, **LIMITS) != first


async def test_a_child_ends_when_its_caller_leaves():
    children = Confinement(at_once=1)
    pid = await children.run(os.getpid, **LIMITS)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(children.run(time.sleep, 600, **LIMITS), 0.2)
    await until(lambda: has_ended(pid))


BUSY = """
import asyncio, os, time
from serve_app.confinement import Confinement

async def main():
    children, limits = Confinement(1), {"memory": 2**28, "seconds": 60}
    pid = await children.run(os.getpid, **limits)
    asyncio.get_running_loop().call_later(0.1, lambda: print(pid, flush=True))
    await children.run(time.sleep, 600, **limits)

asyncio.run(main())
"""


@pytest.mark.integration
async def test_a_busy_child_ends_when_its_server_is_killed():
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BUSY, stdout=subprocess.PIPE
    )
    pid = int(await server.stdout.readline())
    server.kill()
    await until(lambda: has_ended(pid))
    await server.wait()
