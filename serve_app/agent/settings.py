"""The `agent` section of the config."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, model_validator

from serve_app.settings import ImportPath, Seconds, Settings, absolute

StepFormat = Literal["markers", "native", "schema"]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Argument(Settings):
    name: str
    type: str = "string"
    description: str = ""
    required: bool = True


class ToolSettings(Settings):
    """TrustGraph's keys have hyphens, so both spellings are read."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True
    )

    description: str = ""
    group: list[str] = ["default"]
    applicable_states: list[str] = ["*"]
    state: str | None = None
    timeout: Seconds | None = None

    def is_in(self, groups: list[str]) -> bool:
        return "*" in groups or any(group in groups for group in self.group)

    def applies_in(self, state: str) -> bool:
        return "*" in self.applicable_states or state in self.applicable_states


class RagTool(ToolSettings):
    type: Literal["document-query", "knowledge-query"]
    name: ToolName
    collection: str | None = Field(None, min_length=1, max_length=200)
    model: str | None = None


class CompletionTool(ToolSettings):
    type: Literal["text-completion"]
    name: ToolName
    model: str | None = None


class PromptTool(ToolSettings):
    type: Literal["prompt"]
    name: ToolName
    template: str = Field(min_length=1, max_length=200)
    arguments: list[Argument] = []
    model: str | None = None


class McpTool(ToolSettings):
    """One tool of a server, or without a name all of them."""

    type: Literal["mcp-tool"]
    server: str
    name: ToolName | None = None
    remote_name: str | None = None
    arguments: list[Argument] | None = None

    @model_validator(mode="after")
    def _describes_one_tool(self) -> Self:
        if not self.name and (self.remote_name or self.description or self.arguments is not None):
            raise ValueError("remote_name, description and arguments need a name")
        return self


class PythonTool(ToolSettings):
    """With `options`, `function` is a factory: it is called with them, and returns the tool."""

    type: Literal["python"]
    name: ToolName
    function: ImportPath
    options: dict[str, JsonValue] | None = None
    arguments: list[Argument] | None = None


ServiceTool = RagTool | CompletionTool | PromptTool
AnyTool = Annotated[ServiceTool | McpTool | PythonTool, Field(discriminator="type")]


class McpServerConfig(Settings):
    url: str | None = Field(None, pattern=r"^https?://")
    token_variable: str | None = None
    command: list[str] | None = Field(None, min_length=1)
    cwd: Annotated[str, AfterValidator(absolute)] = Field(default_factory=lambda: absolute("."))
    env: dict[str, str] = {}
    pass_variables: list[str] = []

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either url or command")
        if self.url and (self.env or self.pass_variables):
            raise ValueError("env and pass_variables are for a command")
        if self.command and self.token_variable:
            raise ValueError("token_variable is for a url; a command takes pass_variables")
        return self


class AgentConfig(Settings):
    max_steps: int = Field(10, ge=1, le=1000)
    tool_timeout: Seconds = 300
    context: str = ""
    step_format: StepFormat | None = None
    step_formats: dict[str, StepFormat] = {}
    mcp_servers: dict[str, McpServerConfig] = {}
    mcp_origins: list[Annotated[str, Field(pattern=r"^https?://[^/*@?#\\\s]+/?$")]] = []
    tools: list[AnyTool] = [
        RagTool(type="document-query", name="search_documents"),
        RagTool(type="knowledge-query", name="search_graph"),
    ]

    def lets_keys_reach(self, url: str) -> bool:
        """Compares text, so that no two parsers can differ on which host it names."""
        starts = tuple(f"{origin.lower().rstrip('/')}/" for origin in self.mcp_origins)
        return url.isascii() and f"{url.lower()}/".startswith(starts)

    @model_validator(mode="after")
    def _tools_are_distinct_and_served(self) -> Self:
        for name, count in Counter(tool.name for tool in self.tools).items():
            if name and count > 1:
                raise ValueError(f"{count} tools are named {name!r}")
        for tool in self.tools:
            if isinstance(tool, McpTool) and tool.server not in self.mcp_servers:
                raise ValueError(f"mcp_servers has no {tool.server!r}")
        return self
