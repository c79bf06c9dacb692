"""The gateway stores a change, and the prompt and agent replicas are other processes."""

import time

from tests.trustgraph.support import Admin, echo

PROMISED_SECONDS = 2
SCOPE = {"workspace": "run-time"}


def test_a_template_and_a_tool_reach_the_other_replicas_within_two_seconds(url, provider):
    provider.play(echo)
    admin = Admin(url)
    # The second round changes what the replicas already hold.
    for version in ("first", "second"):
        admin.put("prompt", "template.greet", {"prompt": f"{version} {{{{ who }}}}"}, **SCOPE)
        tool = {"type": "text-completion", "name": f"{version}_tool"}
        admin.put("tool", "ask", tool, **SCOPE)
        if version == "second":
            time.sleep(PROMISED_SECONDS)
        reply = admin.call("prompt", id="greet", variables={"who": "Wend"}, **SCOPE)
        assert reply["response"] == f"{version} Wend"
        admin.call("agent", question="Who?", **SCOPE)
        assert f"{version}_tool" in provider.calls[-1].prompt
    assert "first_tool" not in provider.calls[-1].prompt
