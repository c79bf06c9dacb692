import json
import sys
from itertools import groupby
from pathlib import Path

from serve_app.events import Action, Observation, Text, Thought
from tests.support.provider import Script, answer

MCP_COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
TOOLS_FILE = Path(__file__).with_name("user_tools.py")


def agent_settings():
    """The `agent` section for the shared cluster. The default group keeps a document search."""
    return {
        "mcp_servers": {"gauges": {"command": MCP_COMMAND}},
        "tools": [
            {"type": "document-query", "name": "search_documents", "group": ["default", "rivers"]},
            {"type": "mcp-tool", "server": "gauges", "group": ["rivers"]},
            {
                "type": "python",
                "name": "shout",
                "function": "deployments.tools:serve_handle",
                "options": {"app": "tools", "stream": True, "pass_caller": True},
                "arguments": [{"name": "text"}],
                "group": ["handles"],
            },
        ],
    }


def python_tool(name, **settings):
    return {"type": "python", "name": name, "function": f"{TOOLS_FILE}:{name}", **settings}


def act(tool, **arguments):
    return f"Thought: I need {tool}.\nAction: {tool}\nArgs: {json.dumps(arguments)}"


def in_turn(*replies):
    """One reply for each call of the model. Text is sent in pieces of five characters."""
    left = iter(replies)

    def script(call):
        if isinstance(reply := next(left), Script):
            return reply
        return answer(*(reply[at : at + 5] for at in range(0, len(reply), 5)), gap=0.0)

    return script


def story(events):
    """The whole thoughts, actions, observations and answer, in order. Each must be closed."""
    told = []
    steps = [event for event in events if isinstance(event, Thought | Action | Observation | Text)]
    for kind, run in groupby(steps, type):
        text = ""
        for event in run:
            if kind is Action:
                told.append((event.tool, event.arguments))
                continue
            text += event.text
            if kind is not Text and event.last:
                told.append((kind.__name__.lower(), text))
                text = ""
        if kind is Text:
            told.append(("answer", text))
        else:
            assert not text
    return told


def observations(events):
    return [text for kind, text in story(events) if kind == "observation"]
