"""The resources of a server's processes."""

import resource
from collections.abc import Iterable
from contextlib import suppress

import psutil


def allow_many_sockets() -> None:
    """For this process, and those that it starts."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def family(pid: int | None) -> list[psutil.Process]:
    """A process and its descendants."""
    return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)] if pid else []


def cpu_seconds(processes: Iterable[psutil.Process]) -> dict[int, float]:
    seconds = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            seconds[process.pid] = sum(process.cpu_times()[:2])
    return seconds


def cpu_since(before: dict[int, float], processes: Iterable[psutil.Process]) -> float:
    return sum(now - before.get(pid, 0) for pid, now in cpu_seconds(processes).items())


def memory_of(processes: Iterable[psutil.Process]) -> int:
    """Less the pages of libraries, which a node holds once for all its replicas."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            info = process.memory_info()
            total += info.rss - getattr(info, "shared", 0)
    return total


def proportional_memory_of(processes: Iterable[psutil.Process]) -> int:
    """PSS, in which a shared page counts once. It is slow to read, and only Linux has it."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
