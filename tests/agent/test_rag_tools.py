from serve_app.agent.citations import Bibliography
from serve_app.config import Config
from serve_app.events import Hop, Source, Sources, Triple
from serve_app.requests import AgentRequest, Caller, IngestRequest
from serve_app.service import collect
from serve_app.wiring import in_process
from tests.agent.support import act, in_turn, observations
from tests.support.wire import all_of

TEAM = Caller(workspace="team")


async def ingest(services, collection, text):
    request = IngestRequest(
        document_id=collection, filename="a.md", content=text.encode(), collection=collection
    )
    await collect(services["library"](request, TEAM))


async def test_with_no_config_it_searches_only_the_callers_collection(config, provider):
    async with in_process(config, "agent", "library") as services:
        await ingest(services, "rivers", "The Wend rises on Harter Fell.")

        async def run(caller, *replies):
            provider.play(in_turn(*replies, "Done"))
            request = AgentRequest(question="Where?", collection="rivers")
            return await all_of(services["agent"](request, caller))

        for tool in ("search_documents", "search_graph"):
            search = act(tool, question="Where does the Wend rise?")
            events = await run(TEAM, search, "On Harter Fell [1].")
            assert observations(events) == ["On Harter Fell [1]."]
            assert [source.document_id for source in events[-2].sources] == ["rivers"]
            assert events[-1].in_token == 9

            events = await run(Caller(), act(tool, question="Where?", workspace="team"), search)
            refused, empty = observations(events)
            assert "'workspace' was unexpected" in refused
            assert "collection 'rivers' has no documents" in empty
            assert (events[-1].finish_reason, events[-1].in_token) == ("stop", 9)


async def test_the_sources_of_two_tools_have_one_numbering(config, provider):
    names = ["rivers", "mills"]
    tools = [{"type": "document-query", "name": name, "collection": name} for name in names]
    config = Config.checked(config.model_dump() | {"agent": {"tools": tools}})
    async with in_process(config, "agent", "library") as services:
        for name in names:
            await ingest(services, name, f"All about {name}.")
        rivers, mills = (act(name, question="What?") for name in names)
        provider.play(in_turn(rivers, "Wet [1] [2].", mills, "Old [1].", "Done"))
        events = await all_of(services["agent"](AgentRequest(question="What?"), TEAM))
    assert observations(events) == ["Wet [1] (2).", "Old [2]."]
    assert provider.calls[-1].prompt.endswith("Old [2].")
    [found] = [event for event in events if isinstance(event, Sources)]
    assert [source.document_id for source in found.sources] == names


def test_a_graphs_path_follows_its_sources():
    a, b = (Source(name, "", name, 1.0) for name in "ab")
    bibliography = Bibliography()
    bibliography.add(Sources((a,)))
    graph = Sources((b, a), (Hop(0, "x", 1), Hop(1, "y", 2)), (Triple("s", "p", "o", 1),))
    assert bibliography.add(graph) == [2, 1]
    whole = Sources((a, b), (Hop(0, "x", 2), Hop(2, "y", 1)), (Triple("s", "p", "o", 2),))
    assert bibliography.events() == [whole]
