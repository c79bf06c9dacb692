import asyncio
import json
from pathlib import Path

import pytest

from serve_app.errors import SetupError
from serve_app.events import Done, Started, Thought
from serve_app.storage import workspace_uri
from serve_app.tokens import CUT_NOTE, estimate_tokens
from tests.agent.support import act, observations, python_tool, story
from tests.support.provider import DROP, HANG, Script, answer, chunk, ending
from tests.support.wire import all_of, until

ADD = python_tool("add")
FINAL = "Final Answer: Done"


def native(*calls):
    deltas = [
        {"index": n, "id": f"id{n}", "function": {"name": name, "arguments": json.dumps(given)}}
        for n, (name, given) in enumerate(calls)
    ]
    return Script([chunk(tool_calls=deltas), ending("tool_calls")])


async def test_a_run_streams_its_steps_and_sums_its_tokens(agent_with, provider):
    agent = await agent_with(ADD, context="Use metres.")
    events = await agent(act("add", a=2, b=3), "Thought: Got it.\nFinal Answer: It is 5.")
    assert story(events) == [
        ("thought", "I need add."),
        ("add", {"a": 2, "b": 3}),
        ("observation", "5"),
        ("thought", "Got it."),
        ("answer", "It is 5."),
    ]
    assert [event for event in events if isinstance(event, Started)] == [Started("mock")]
    assert events[-1] == Done("stop", "mock", 6, 14)
    first, second = provider.calls
    assert not {"tools", "stop", "response_format"} & first.body.keys()
    for told in ("add: Adds two numbers.", "b (integer, optional)", "Use metres."):
        assert told in first.prompt
    assert second.prompt.endswith('Args: {"a": 2, "b": 3}\nObservation: 5')


async def test_an_invented_observation_is_cut_and_the_real_tool_runs(agent_with, provider):
    agent = await agent_with(ADD)
    events = await agent(Script([act("add", a=2), "\nObservation: 99", HANG]), FINAL)
    assert observations(events) == ["3"]
    assert "99" not in provider.calls[1].prompt
    assert events[-1] == Done("stop", "mock", None, None)
    await until(lambda: provider.calls[0].closed_at)


async def test_reasoning_becomes_a_thought(agent_with):
    agent = await agent_with()
    reply = Script([chunk(reasoning="Hm"), chunk(reasoning="m."), "Yes", ending()])
    assert story(await agent(reply)) == [("thought", "Hmm."), ("answer", "Yes")]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (act("subtract"), "Error: there is no tool 'subtract'; the tools are: add, fail, wait"),
        ("Action: add\nArgs: {a: 1}", "Error: the arguments are not a JSON object"),
        ('<tool_call>{"name": "add", "arguments": {', "Error: the arguments are not a JSON object"),
        ('Action: {"action": "fail", "action_input": "exit"}', "Half\nError: SystemExit: 2"),
        (act("add", a="two"), "Error: bad arguments: a: 'two' is not of type 'integer'"),
        (act("add"), "Error: bad arguments: 'a' is a required property"),
        (act("fail", how="raise"), "Half\nError: TimeoutError: the gauge is stuck"),
        ("Action: fail\nArgs: exit", "Half\nError: SystemExit: 2"),
        (act("wait", note="/dev/null"), "Error: the tool did not finish within 0.05 s"),
    ],
)
async def test_a_mistake_is_an_observation(agent_with, provider, reply, told):
    agent = await agent_with(ADD, python_tool("fail"), python_tool("wait", timeout=0.05))
    events = await agent(reply, FINAL)
    assert observations(events)[0].startswith(told)
    assert told in provider.calls[1].prompt
    assert (story(events)[-1], events[-1].finish_reason) == (("answer", "Done"), "stop")


async def test_a_pattern_of_an_argument_neither_backtracks_nor_breaks_the_run(agent_with):
    agent, odd = await agent_with(python_tool("label")), "a" * 60 + "!"
    calls = [act("label", text="Åre"), act("label", plain=odd), act("label", counts={odd: 1})]
    good, *bad = observations(await agent(*calls, FINAL))
    assert good == "Åre"
    assert [each.startswith("Error: bad arguments") for each in bad] == [True, True]


async def test_a_provider_failure_ends_the_run_and_leaks_no_half_marker(agent_with):
    agent = await agent_with(ADD)
    events = await agent(act("add", a=1), Script(["Thought: So\nFinal Ans", 0.05, DROP]))
    assert events[-3:-1] == [Thought("So"), Thought("", last=True)]
    assert events[-1].code == "provider"


@pytest.mark.parametrize(
    ("replies", "why"),
    [
        ([act("add", a=n) for n in range(3)], "step limit of 3"),
        ([act("add", a=1, b=2), act("add", b=2, a=1)], "repeated a tool call"),
        (["Thought: Hm.", ""], "neither a tool call nor an answer"),
    ],
)
async def test_an_agent_that_is_stopped_answers_and_says_so(agent_with, provider, replies, why):
    events = await (await agent_with(ADD, max_steps=3))(*replies, FINAL)
    _, text = story(events)[-1]
    assert text.startswith("Done\n\n(The agent stopped early") and why in text
    assert events[-1].finish_reason == "step_limit"
    assert "Answer now" in provider.calls[-1].prompt
    assert "Adds two numbers" not in provider.calls[-1].prompt


@pytest.mark.parametrize(("tries", "finish"), [(2, "stop"), (3, "step_limit")])
async def test_a_call_that_failed_gets_one_more_try(agent_with, tries, finish):
    agent = await agent_with(python_tool("fail"))
    events = await agent(*[act("fail", how="raise")] * tries, FINAL)
    assert observations(events) == ["Half\nError: TimeoutError: the gauge is stuck"] * 2
    assert events[-1].finish_reason == finish


@pytest.mark.parametrize("finish", ["length", "content_filter"])
async def test_a_stopped_agent_shows_that_its_answer_was_cut_too(agent_with, finish):
    agent = await agent_with(ADD, max_steps=1)
    events = await agent(act("add", a=1), answer("Final Answer: It i", finish=finish))
    _, text = story(events)[-1]
    assert text.startswith("It i\n\n(The agent stopped early because it reached its step limit")
    assert events[-1].finish_reason == finish


async def test_a_model_that_never_answers_leaves_the_last_result(agent_with):
    events = await (await agent_with(ADD))(*[act("add", a=41)] * 3)
    assert observations(events) == ["42"]
    assert story(events)[-1][1].startswith("The last tool result was: 42\n\n(The agent stopped")


async def test_a_call_that_the_token_limit_cut_short_is_not_made(agent_with):
    agent = await agent_with(python_tool("fail"))
    events = await agent(answer("Action: fail\nArgs: ex", finish="length"))
    assert (story(events), events[-1].finish_reason) == ([], "length")


async def test_native_calls_run_side_by_side_and_do_not_interleave(agent_with, provider):
    agent = await agent_with(python_tool("meet"), step_formats={"openai:mock": "native"})
    calls = [("meet", {"name": "Ann"}), ("meet", {"name": "Bo"})]
    assert story(await agent(native(*calls), "They met.")) == [
        calls[0],
        ("observation", "Ann waits, Ann leaves"),
        calls[1],
        ("observation", "Bo waits, Bo leaves"),
        ("answer", "They met."),
    ]
    body = provider.calls[1].body
    assert body["tools"][0]["function"]["parameters"]["required"] == ["name"]
    *_, asked, first, second = body["messages"]
    assert [call["id"] for call in asked["tool_calls"]] == ["id0", "id1"]
    assert (first["tool_call_id"], second["content"]) == ("id0", "Bo waits, Bo leaves")


async def test_the_last_native_step_forbids_calls(agent_with, provider):
    agent = await agent_with(ADD, step_format="native", max_steps=1)
    await agent(native(("add", {"a": 1})), "Two")
    assert [call.body.get("tool_choice") for call in provider.calls] == [None, "none"]


async def test_steps_held_to_a_schema(agent_with, provider):
    agent = await agent_with(ADD, step_format="schema")
    call = {"thought": "Sum.", "action": "add", "arguments": {"a": 1}}
    events = await agent(json.dumps(call), json.dumps({"thought": "", "answer": 'It is "2"'}))
    assert story(events)[1:] == [("add", {"a": 1}), ("observation", "2"), ("answer", 'It is "2"')]
    schema = provider.calls[0].body["response_format"]["json_schema"]["schema"]
    assert schema["anyOf"][0]["properties"]["action"] == {"const": "add"}


async def test_long_observations_and_histories_are_cut_visibly(agent_with, provider):
    agent = await agent_with(python_tool("count"))
    history = [{"action": "old", "observation": f"step-{n} " + "9" * 9000} for n in range(500)]
    events = await agent(act("count"), FINAL, history=history)
    [seen] = observations(events)
    assert seen.startswith("0 1 2 ") and seen.endswith(CUT_NOTE)
    for call in provider.calls:
        assert estimate_tokens(call.prompt) < 8192 - 1024
        assert "step-499 " in call.prompt and "step-0 " not in call.prompt
        assert call.prompt.endswith(CUT_NOTE)


async def test_hanging_up_cancels_the_tool(agent_with, tmp_path):
    agent, note = await agent_with(python_tool("wait")), tmp_path / "note"
    reading = asyncio.create_task(all_of(agent.stream(act("wait", note=str(note)))))
    await until(note.exists)
    reading.cancel()
    await until(lambda: note.read_text() == "cancelled")


@pytest.mark.parametrize(
    ("fields", "offered"),
    [
        ({}, "add"),
        ({"group": ["dates"]}, "none"),
        ({"group": ["dates"], "state": "summed"}, "weekday"),
        ({"group": ["*"], "state": "summed"}, "add, weekday"),
        ({"group": []}, "none"),
    ],
)
async def test_groups_and_states_choose_the_tools(agent_with, fields, offered):
    weekday = python_tool("weekday", group=["dates"]) | {"applicable-states": ["summed"]}
    events = await (await agent_with(ADD, weekday))(act("other"), FINAL, **fields)
    assert observations(events)[0].endswith(f"the tools are: {offered}")


async def test_a_tool_that_succeeds_changes_the_state(agent_with):
    weekday = python_tool("weekday", applicable_states=["summed"])
    agent, ask = (
        await agent_with(ADD | {"state": "summed"}, weekday),
        act("weekday", day="2024-02-29"),
    )
    seen = observations(await agent(act("add"), ask, act("add", a=1), ask, FINAL))
    assert "no tool 'weekday'" in seen[1]
    assert seen[2:] == ["2", "Thursday"]


async def test_a_function_works_for_the_caller_whatever_the_model_says(agent_with):
    agent = await agent_with(python_tool("whoami"))
    replies = act("whoami", context={"collection": "other"}), act("whoami"), FINAL
    refused, seen = observations(await agent(*replies, workspace="team", collection="notes"))
    assert refused.startswith("Error: bad arguments")
    assert json.loads(seen) == {"workspace": "team", "collection": "notes"}


async def test_a_factory_makes_a_tool(agent_with):
    agent = await agent_with(python_tool("greeter", options={"greeting": "Hi"}))
    assert observations(await agent(act("greeter", name="Ann"), FINAL)) == ["Hi, Ann"]


async def test_the_callers_templates_make_the_steps_and_tools(agent_with, config, provider):
    folder = Path(workspace_uri(config.data, "team"), "templates")
    folder.mkdir(parents=True)
    (folder / "agent-react.jinja").write_text(
        "{{ question }} {{ tool_names }} {{ history|length }}"
    )
    (folder / "rhyme.jinja").write_text("Rhyme {{ word }}")
    rhyme = {
        "type": "prompt",
        "name": "rhyme",
        "template": "rhyme",
        "arguments": [{"name": "word"}],
    }
    agent = await agent_with(rhyme, {"type": "text-completion", "name": "ask"})
    replies = act("rhyme", word="fell"), "well", act("ask", question="Why?"), "So", FINAL
    events = await agent(*replies, workspace="team")
    assert observations(events) == ["well", "So"]
    prompts = ["How? rhyme,ask 0", "Rhyme fell", "How? rhyme,ask 1", "Why?", "How? rhyme,ask 2"]
    assert [call.prompt for call in provider.calls] == prompts
    assert (events[-1].in_token, events[-1].out_token) == (15, 35)


@pytest.mark.parametrize(
    ("tools", "settings", "cause"),
    [
        ([ADD, ADD], {}, "2 tools are named 'add'"),
        ([python_tool("absent")], {}, "tool absent: cannot load"),
        ([{"type": "mcp-tool", "server": "x"}], {}, "mcp_servers has no 'x'"),
        ([], {"step_formats": {"other": "native"}}, "the model 'other'"),
        ([], {"mcp_servers": {"x": {"url": "http://127.0.0.1", "token": "t"}}}, "unknown key"),
    ],
)
async def test_bad_settings_stop_the_start(agent_with, tools, settings, cause):
    with pytest.raises(SetupError, match=cause):
        await agent_with(*tools, **settings)


async def test_a_tool_that_awaits_something_cancelled_has_failed(agent_with):
    agent = await agent_with(python_tool("abandoned"))
    (observation,) = observations(await agent(act("abandoned"), "Final Answer: No."))
    assert observation.startswith("Error: CancelledError")


async def test_an_answer_that_is_never_marked_is_not_lost(agent_with):
    agent = await agent_with(python_tool("add"))
    kind, text = story(await agent(*["Thought: Easy.\n\nIt is Paris."] * 3))[-1]
    assert kind == "answer"
    assert text.startswith("Easy.\n\nIt is Paris.\n\n(The agent stopped early")
