"""Builds the request for each step, and picks the reader that suits the model."""

import asyncio

from serve_app.agent.reading.markers import MarkerReader
from serve_app.agent.reading.reader import Reader
from serve_app.agent.reading.schema import SchemaReader, step_schema
from serve_app.agent.tools.tool import Tool
from serve_app.agent.transcript import Step, as_history, as_turns, fitted, from_history
from serve_app.config import Config
from serve_app.conversation import instructions, latest_turns, tokens_of
from serve_app.errors import HeadwaterError
from serve_app.requests import AgentRequest, Message, PromptRequest
from serve_app.tokens import estimate_tokens, room_for_answer

TEMPLATE = "agent-react"
TEMPLATE_TOKENS = 300
MAX_HISTORY_STEPS = 1000
MAX_OBSERVATION_TOKENS = 50_000


class Asker:
    def __init__(self, config: Config, request: AgentRequest, context: str) -> None:
        if len(request.history) > MAX_HISTORY_STEPS:
            raise HeadwaterError("too-large", f"history has over {MAX_HISTORY_STEPS} steps")
        settings, name = config.agent, config.known_key(request.model)
        model = config.models[name]
        self._request, self._context, self._window = request, context, model.window
        self._model_settings = request.model_settings() | {"model": name}
        # Small local models follow no format unless they are held to it.
        default = "schema" if model.provider == "local" else "markers"
        self._format = settings.step_formats.get(name) or settings.step_format or default
        self._earlier: list[Message] = []
        self._earlier_tokens = 0

    async def ask(
        self, tools: dict[str, Tool], steps: list[Step], final: bool
    ) -> tuple[PromptRequest, Reader]:
        """In the final step the model must answer."""
        if self._request.messages and not steps:
            await asyncio.to_thread(self._recall, tools)
        shown: list[Step] = []
        if steps or self._request.history:
            shown = await asyncio.to_thread(self._fitted, tools, steps)
        native, schema = self._format == "native" and bool(tools), self._format == "schema"
        in_prompt = max(len(shown) - len(steps), 0) if native else len(shown)
        usable = {} if final else tools
        request = PromptRequest(
            id=TEMPLATE,
            variables={
                "question": self._request.question,
                "tools": [tool.summary for tool in usable.values()],
                "tool_names": ",".join(usable),
                "context": self._context,
                "history": as_history(shown[:in_prompt]),
                "step_format": self._format,
                "final": final,
            },
            earlier=self._earlier,
            messages=list(as_turns(shown[in_prompt:])),
            # Some providers refuse past calls without the tools, so the final step keeps them.
            tools=[tool.declaration for tool in tools.values()] if native else [],
            tool_choice="none" if native and final else None,
            json_schema=step_schema(usable.values()) if schema else None,
            **self._model_settings,
        )
        return request, SchemaReader() if schema else MarkerReader(frozenset(tools))

    def room_for_observation(self, tools: dict[str, Tool], calls: int) -> int:
        """The calls of one step share two thirds of the room."""
        return max(min(self._room(tools) * 2 // 3, MAX_OBSERVATION_TOKENS) // calls, 64)

    def _recall(self, tools: dict[str, Tool]) -> None:
        """Earlier turns may take half of the room, and stay the same through the run."""
        system = instructions(self._request.messages)
        self._earlier_tokens = tokens_of(system)
        turns = latest_turns(self._request.messages, self._room(tools) // 2)
        self._earlier = system + turns
        self._earlier_tokens += tokens_of(turns)

    def _fitted(self, tools: dict[str, Tool], steps: list[Step]) -> list[Step]:
        return fitted([*map(from_history, self._request.history), *steps], self._room(tools))

    def _room(self, tools: dict[str, Tool]) -> int:
        """The estimates are high, so a prompt that seems too long is left to the provider."""
        answer = room_for_answer(self._window, self._request.max_tokens)
        asked = estimate_tokens(self._request.question) + estimate_tokens(self._context)
        taken = TEMPLATE_TOKENS + answer + asked + sum(tool.tokens for tool in tools.values())
        return max(self._window - taken - self._earlier_tokens, self._window // 8)
