import os
import subprocess
import sys

from serve_app.launch.cluster import RAY_ENVIRONMENT
from tests.agent.support import act, in_turn
from tests.support.wire import all_of, over_sse

DEPLOY = """
import ray
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Shout:
    def __call__(self, text, workspace, collection):
        yield text.upper()
        yield f" in {workspace}/{collection}"

ray.init()
serve.run(Shout.bind(), name="tools", route_prefix=None)
"""


async def ask(url, **fields):
    return await all_of(over_sse(url, "agent", fields | {"collection": "rules", "streaming": True}))


def content(messages, kind):
    return "".join(message["content"] for message in messages if message["chunk_type"] == kind)


async def test_a_question_that_needs_a_search_and_an_mcp_server(url, provider):
    def model(call):
        """Takes each step only once the result before it is in its prompt."""
        if "778 metres" in call.prompt:
            reply = "Final Answer: On a fell of 778 metres [1]."
        elif "Observation: Harter Fell [1]" in call.prompt:
            reply = act("height", fell="Harter Fell")
        elif "rises on Harter Fell" in call.prompt:
            reply = "Harter Fell [1]"
        else:
            reply = act("search_documents", question="Where does the Wend rise?")
        return in_turn(reply)(call)

    provider.play(model)
    messages = await ask(url, question="How high does the Wend rise?", group=["rivers"])
    actions = [message["content"] for message in messages if message["chunk_type"] == "action"]
    assert actions == ["search_documents", "height"]
    assert content(messages, "answer") == "On a fell of 778 metres [1]."
    assert "Harter Fell" in messages[-1]["sources"][0]["text"]
    assert (messages[-1]["end_of_dialog"], messages[-1]["in_token"]) == (True, 12)


async def test_a_serve_deployment_is_a_tool_once_it_runs(cluster, provider):
    async def observed():
        provider.play(in_turn(act("shout", text="hi"), "Done"))
        return content(await ask(cluster.url, question="Shout", group=["handles"]), "observation")

    assert (await observed()).startswith("Error: ")
    env = os.environ | RAY_ENVIRONMENT | {"RAY_ADDRESS": cluster.ray_address}
    subprocess.run([sys.executable, "-c", DEPLOY], env=env, check=True)
    assert await observed() == "HI in default/rules"
