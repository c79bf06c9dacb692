from pathlib import Path

import pytest

from serve_app.requests import Caller, PromptRequest
from serve_app.storage import workspace_uri
from serve_app.stored import watching
from serve_app.wiring import in_process


@pytest.fixture
def write(config):
    def write(name, content, workspace="team"):
        path = Path(workspace_uri(config.data, workspace), "templates", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
async def prompt(config, monkeypatch):
    """Starts a stream in the workspace `team`, whose folder is read at its first request."""
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.02)
    async with in_process(config, "prompt") as services:

        def prompt(template_id, variables=None, workspace="team", **settings):
            request = PromptRequest(id=template_id, variables=variables or {}, **settings)
            return services["prompt"](request, Caller(workspace=workspace))

        yield prompt
