"""The bridge as an actor of `headwater up --pulsar`."""

import httpx2
import pytest

from benchmarks.peers.trustgraph.stack import Broker
from tests.bus.support import BACK_WITHIN_SECONDS, Caller, ended, new_pair, text_in
from tests.support.provider import HANG, Script, answer
from tests.support.up import Up
from tests.support.wire import until

pytestmark = pytest.mark.integration
USUAL = {"line": "2.11", "service": "text-completion"}


def loads_pulsar(process):
    return any("_pulsar" in part.path for part in process.memory_maps())


async def test_it_outlives_a_late_broker_its_own_death_and_a_restart(provider, tmp_path):
    kept = new_pair("persistent")
    # The flag names the broker, and the file's other settings stay.
    section = {"url": "pulsar://127.0.0.1:1", "topics": [{"line": "2.11"}, kept]}
    with Broker() as broker:
        broker.kill()
        with Up(tmp_path, provider.settings() | {"pulsar": section}, "--pulsar", broker.url) as up:
            assert httpx2.get(f"{up.url}/healthz").is_success
            assert loads_pulsar(up.replica("pulsar-bridge"))
            assert not loads_pulsar(up.replica("gateway"))

            broker.start()
            with Caller(broker.url, USUAL) as usual, Caller(broker.url, kept) as caller:
                for each in (usual, caller):
                    assert text_in(await each.first_answer(BACK_WITHIN_SECONDS)) == "Hello, world"

                provider.play(Script(["Half", HANG]))
                replies = caller.send("Stall.")
                await until(lambda: replies)
                [call] = [call for call in provider.calls if "Stall." in call.prompt]
                provider.play(answer("Whole"))
                up.replica("pulsar-bridge").kill()
                half, ending = await ended(replies, 60)
                assert half["response"] == "Half"
                assert "interrupted" in ending["error"]["message"]
                await until(lambda: call.closed_at)

            broker.kill()
            broker.start()
            with Caller(broker.url, USUAL) as usual:
                assert text_in(await usual.first_answer(BACK_WITHIN_SECONDS)) == "Whole"
