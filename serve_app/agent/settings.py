"""The `agent` section of the config."""

from serve_app.settings import Settings


class AgentConfig(Settings):
    pass
