"""The Ollama adapter against the real server, which imports the cached 135M model."""

import os
import subprocess
from pathlib import Path

import pytest

from benchmarks.servers import free_port, started
from serve_app.llm.refusals import ProviderError
from serve_app.local.files import fetch
from serve_app.service import collect
from tests.providers.real import NAME, WINDOW, RealServerRules, asking, assert_a_schema_constrains

OLLAMA = Path(".venv/integration/ollama/bin/ollama").absolute()
# Ollama learns from a template how a model writes its calls.
CALLING = """{{ if .Tools }}{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}\
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not OLLAMA.exists(), reason="run tests/integration/install/ollama"),
]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("ollama"), free_port()
    env = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}
    env["OLLAMA_HOST"] = f"127.0.0.1:{port}"
    with started([OLLAMA, "serve"], port, "/api/version", env) as server:
        for name, more in {"small": "", "calling": f'TEMPLATE """{CALLING}"""'}.items():
            (home / "Modelfile").write_text(f"FROM {fetch(NAME)}\nPARAMETER num_thread 1\n{more}")
            subprocess.run([OLLAMA, "create", name], cwd=home, env=os.environ | env, check=True)
        yield server.url


class TestOllama(RealServerRules):
    @pytest.fixture
    def ask(self, ollama):
        return asking(id="ollama:small", base_url=ollama)

    async def test_a_schema_constrains_it(self, ask):
        await assert_a_schema_constrains(ask)

    async def test_left_alone_it_would_shorten_a_prompt(self, ask):
        its_defaults = {"extra_body": {"truncate": None, "shift": None}}
        reply = await collect(ask("word " * WINDOW, its_defaults, max_tokens=1))
        assert reply.done.in_token <= WINDOW

    async def test_no_early_turn_is_dropped(self, ask):
        turns = [{"role": role, "content": "word " * 200} for role in ("user", "assistant", "user")]
        with pytest.raises(ProviderError, match="context"):
            await collect(ask("", messages=turns))

    async def test_an_answer_that_fills_the_window_ends_with_length(self, ask):
        endless = {"type": "array", "items": {"type": "integer"}, "minItems": 100}
        reply = await collect(ask("word " * (WINDOW - 50), json_schema=endless, max_tokens=None))
        assert reply.done.finish_reason == "length"

    async def test_an_unknown_model_is_no_fault_of_the_request(self, ask):
        with pytest.raises(ProviderError, match="not found") as caught:
            await collect(ask(changes={"id": "ollama:absent"}))
        assert (caught.value.code, caught.value.retryable) == ("provider", False)

    async def test_a_tool_call_and_the_turn_after_it(self, ask):
        # A model this small calls a tool only when a schema leaves it no choice.
        wanted = {"const": {"name": "depth", "arguments": {"river": "Wend"}}}
        river = {"type": "object", "properties": {"river": {"type": "string"}}}
        offer = {
            "changes": {"id": "ollama:calling"},
            "tools": [{"name": "depth", "parameters": river}],
        }
        reply = await collect(ask(json_schema=wanted, max_tokens=60, **offer))
        [call] = reply.tool_calls
        assert (call.name, call.arguments) == ("depth", '{"river": "Wend"}')
        assert reply.done.finish_reason == "tool_calls"
        past = {"id": call.id, "name": call.name, "arguments": call.arguments}
        turns = [
            {"role": "user", "content": "How deep?"},
            {"role": "assistant", "tool_calls": [past]},
            {"role": "tool", "tool_call_id": call.id, "content": "word " * 100},
        ]
        assert (await collect(ask("", messages=turns, max_tokens=1, **offer))).done.in_token > 120
