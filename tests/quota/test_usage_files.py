import asyncio
import errno

import pytest

from serve_app.errors import HeadwaterError
from serve_app.quota import usage
from serve_app.quota.usage import Counts, Heading, Usage
from serve_app.stored.folders import folder_at
from tests.support.wire import until

HEADING = Heading("2027-01", "red", "abc", "ann", "mock")


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(usage, "SAVE_SECONDS", 0.001)
    monkeypatch.setattr(usage, "MAX_FILES", 3)


async def requests_in(folder):
    return sum(counts.requests for _, counts in await Usage(str(folder)).rows())


async def live(folder, requests):
    gateway = Usage(str(folder))
    for _ in range(requests):
        gateway.add(HEADING, Counts(requests=1))
        await asyncio.sleep(0.002)
    await gateway.aclose()


async def test_gateways_that_come_and_go_count_exactly_in_few_files(tmp_path):
    for _ in range(4):
        await asyncio.gather(*(live(tmp_path, requests) for requests in (1, 2, 3, 4)))
    assert await requests_in(tmp_path) == 40
    assert len(list((tmp_path / "usage").iterdir())) <= 3 + 4


async def test_a_file_that_a_crash_left_beside_its_successor_counts_once(tmp_path):
    gateway = Usage(str(tmp_path))
    gateway.add(HEADING, Counts(requests=1))
    [first] = await until(lambda: list(tmp_path.glob("usage/*.json")))
    content = first.read_bytes()
    gateway.add(HEADING, Counts(requests=1))
    await gateway.aclose()
    first.write_bytes(content)
    assert await requests_in(tmp_path) == 2


async def test_counts_wait_in_memory_while_the_disk_is_full(tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    gateway = Usage(str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(type(folder_at(str(tmp_path))), "write", full)
        gateway.add(HEADING, Counts(requests=1))
        await until(lambda: "cannot save usage" in caplog.text)
    await gateway.aclose()
    assert await requests_in(tmp_path) == 1


@pytest.mark.parametrize("content", ['{"format": 2, "gateways": {}}', '{"form'])
async def test_a_file_that_cannot_be_read_is_named_and_kept(tmp_path, content):
    (tmp_path / "usage").mkdir()
    (odd := tmp_path / "usage/odd.json").write_text(content)
    for _ in range(4):
        await live(tmp_path, 1)
    with pytest.raises(HeadwaterError, match=r"usage/odd\.json"):
        await requests_in(tmp_path)
    odd.unlink()
    assert await requests_in(tmp_path) == 4


async def test_a_folder_that_cannot_be_listed_is_a_clear_error(tmp_path):
    (tmp_path / "usage").touch()
    with pytest.raises(HeadwaterError, match="the usage cannot be read"):
        await requests_in(tmp_path)
