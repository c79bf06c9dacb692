"""All five services under hang-ups, stalled readers, provider faults and killed replicas."""

import asyncio
import os
import time
from contextlib import suppress
from itertools import chain, cycle

import aiohttp
import pytest

from tests.quota.support import fetch, new_key, usage
from tests.soak.callers import Callers, Outage
from tests.soak.plans import HABITS, SERVICES, TIMEOUT_SECONDS, script_for
from tests.soak.resources import held_by
from tests.support.up import Up
from tests.support.wire import until

SECONDS = float(os.environ.get("SOAK_SECONDS", 600))
WARM_UP_SECONDS = max(SECONDS / 10, 20)
# A new replica has no past, so the last part has no kills, and gives a leak time to show.
KILLING_SHARE = 0.6
BETWEEN_KILLS_SECONDS = SECONDS / 60
BEHIND_THE_GATEWAY = ("llm", "prompt", "document-rag", "graph-rag", "agent", "library")
# An idle connection to the provider is kept for up to 30 s, in case it is needed again.
SETTLING_SECONDS = 35
TOLERANCE = 1.1
# A replica at rest has only a few tasks, and a health check may be passing through.
SLACK = 2

pytestmark = [pytest.mark.soak, pytest.mark.timeout(SECONDS * 1.5 + 600)]


async def test_streams_stay_sound_and_nothing_leaks(provider, tmp_path, capsys):
    provider.play(script_for)
    plenty = {"tokens_per_minute": 10**9}  # stalled readers are sent megabytes
    keys = [new_key(tmp_path / "data", name, name, "admin", **plenty) for name in ("red", "blue")]
    with Up(tmp_path, provider.settings(token_timeout=TIMEOUT_SECONDS)) as up:
        for key in keys:
            river = "# The Wend\n\nThe river Wend rises on Harter Fell."
            ingest = f"{up.url}/api/v1/documents?filename=wend.md"
            assert (await fetch("POST", ingest, key, data=river))[0] == 200
        callers = Callers(up.url, keys)
        await callers.run(until=asyncio.sleep(WARM_UP_SECONDS))
        before = await at_rest(up, provider)
        await callers.run(until=kill_replicas(up, keys[0], callers.outages))
        after = await at_rest(up, provider)
        used = [await usage(up.url, key) for key in keys]
        log = up.stderr.read_text()

    amounts = [(f"{m} of {n}", before[m][n], after[m][n]) for m in before for n in before[m]]
    with capsys.disabled():
        print(f"\nkilled: {', '.join(outage.service for outage in callers.outages)}")
        for (service, outcome), streams in sorted(callers.seen.items()):
            print(f"{service:16} {outcome:26} {streams:7,}")
        for name, was, now in amounts:
            print(f"{name:30} {was:7.0f} -> {now:7.0f}")
    assert callers.faults[:20] == []
    assert "internal error" not in log
    for outcome in ("whole", "left", "failed with the provider"):
        assert all(callers.seen[service, outcome] for service in SERVICES), outcome
    assert all(callers.seen["any", habit] for habit in HABITS)
    assert any(callers.seen[service, "lost with a replica"] for service in SERVICES)
    assert all(row["requests"] > row["cancelled"] > 0 for [row] in used)
    assert [each for each in amounts if each[2] > max(each[1] * TOLERANCE, each[1] + SLACK)] == []


async def at_rest(up, provider):
    await until(lambda: all(call.closed_at for call in provider.calls))
    provider.calls.clear()
    await asyncio.sleep(SETTLING_SECONDS)
    assert not provider.calls
    return held_by(up)


async def kill_replicas(up, key, outages):
    """The gateway goes first and once, so that it has to live through the others' deaths."""
    began = time.monotonic()
    for service in chain(["gateway"], cycle(BEHIND_THE_GATEWAY)):
        has_done_a_round = len(outages) > len(BEHIND_THE_GATEWAY)
        if has_done_a_round and time.monotonic() - began > SECONDS * KILLING_SHARE:
            break
        await asyncio.sleep(BETWEEN_KILLS_SECONDS)
        outages.append(outage := Outage(service, time.monotonic()))
        (victim := up.replica(service)).kill()
        async with asyncio.timeout(120):
            while not await is_replaced(up, key, service, victim.pid):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
        outage.ended = time.monotonic()
    await asyncio.sleep(max(SECONDS - (time.monotonic() - began), WARM_UP_SECONDS))


async def is_replaced(up, key, service, pid):
    with suppress(aiohttp.ClientError):
        _, _, status = await fetch("GET", f"{up.url}/api/v1/status", key)
        return any(
            replica["state"] == "running" and replica["pid"] != pid
            for each in status.get("services", [])
            if each["name"] == service
            for replica in each["replicas"]
        )
