from serve_app.trustgraph.bus import ledger
from serve_app.trustgraph.bus.ledger import InMemory, InStore, State


async def test_the_next_bridge_knows_what_was_begun(tmp_path):
    first, second = InStore(str(tmp_path)), InStore(str(tmp_path))
    assert await first.begin("half")
    assert await first.begin("whole")
    await first.finish("whole")
    assert [await second.state(key) for key in ("other", "half", "whole")] == list(State)
    assert not await second.begin("half")


async def test_only_what_finished_a_sweep_ago_is_forgotten(tmp_path):
    stored = InStore(str(tmp_path))
    await stored.begin("half")
    await stored.begin("whole")
    await stored.finish("whole")
    stored.sweep()
    assert await stored.state("whole") is State.FINISHED
    stored.sweep()
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["half"]


async def test_memory_holds_only_the_latest(monkeypatch):
    monkeypatch.setattr(ledger, "KEEP_IN_MEMORY", 2)
    memory = InMemory()
    for key in "abc":
        await memory.begin(key)
    await memory.finish("c")
    assert [await memory.state(key) for key in "abc"] == list(State)
