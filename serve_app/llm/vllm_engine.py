"""`vllm-engine:` runs vLLM's `AsyncLLM` inside the `llm` deployment."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from serve_app.config import ModelConfig
from serve_app.errors import HeadwaterError, SetupError
from serve_app.events import Done, FinishReason, Text
from serve_app.llm.thinking import OPENING
from serve_app.requests import LlmRequest
from serve_app.service import Stream

_ENVIRONMENT = {
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",  # a process with threads cannot safely fork
    "VLLM_HOST_IP": "127.0.0.1",  # its workers would else meet on the node's outside address
}
_FINISH_REASONS: dict[str, FinishReason] = {
    "stop": "stop",
    "length": "length",
    "repetition": "length",
}
_BESIDE_WEIGHTS = (".json", ".jinja", ".txt", ".model", ".tiktoken", ".py")

logger = logging.getLogger(__name__)


def check(model: ModelConfig) -> None:
    if not find_spec("vllm"):
        raise SetupError(f"{model.id} needs vLLM: pip install 'headwater[vllm]'")


def fetch(model: ModelConfig) -> str:
    """The model's folder. Given a hub name instead, vLLM would ask the hub at every start."""
    from serve_app import hub

    folder = Path(model.name).expanduser()
    if folder.exists():
        return str(folder)
    if model.name.startswith(("/", ".", "~")):
        raise SetupError(f"{model.id}: there is no folder {folder.absolute()}")
    if model.options.keys() & {"revision", "download_dir", "load_format"}:
        return model.name
    files = [file for file in hub.list_files(model.name) if "/" not in file]
    tensors = [file for file in files if file.endswith(".safetensors")]
    # Mistral's repositories hold the weights twice, and vLLM prefers the consolidated copy.
    weights = [file for file in tensors if file.startswith("consolidated")] or tensors
    weights = weights or [file for file in files if file.endswith(".bin")]
    others = [file for file in files if file.endswith(_BESIDE_WEIGHTS) or ".model." in file]
    return str(hub.download(model.name, weights + others))


@asynccontextmanager
async def open_adapter(
    model: ModelConfig, devices: list[int]
) -> AsyncIterator[Callable[[LlmRequest], Stream]]:
    llm = await asyncio.to_thread(_start, model, devices)
    try:
        if (held := llm.model_config.max_model_len) < model.window:
            raise SetupError(f"{model.id} holds {held} tokens; set its context_window to that")
        yield (await asyncio.to_thread(_Engine, llm, model)).stream
    finally:
        if llm.output_handler:
            llm.output_handler.cancel()  # else it logs the shutdown as a crash
        await asyncio.to_thread(llm.shutdown)


def _start(model: ModelConfig, devices: list[int]) -> Any:
    os.environ.update(_ENVIRONMENT | dict(os.environ) | {"VLLM_NO_USAGE_STATS": "1"})
    arguments: dict[str, Any] = {"model": fetch(model), "disable_log_stats": True}
    if model.context_window:
        arguments["max_model_len"] = model.context_window
    if any(devices):
        arguments["device_ids"] = devices
    arguments |= {name: value for name, value in model.options.items() if name != "device_ids"}
    try:
        engine_args = import_module("vllm").AsyncEngineArgs(**arguments)
        return import_module("vllm.v1.engine.async_llm").AsyncLLM.from_engine_args(engine_args)
    except Exception as error:
        raise SetupError(f"vLLM cannot start {model.id}: {_one_line(error)}") from error


class _Engine:
    def __init__(self, llm: Any, model: ModelConfig) -> None:
        self._llm, self._model = llm, model
        self._errors = import_module("vllm.exceptions")
        self._sampling = import_module("vllm.sampling_params")
        extra: dict[str, Any] = dict(model.extra_body)
        template = {"add_generation_prompt": True} | extra.pop("chat_template_kwargs", {})
        self._chat = import_module("vllm.renderers").ChatParams(chat_template_kwargs=template)
        # Left alone, vLLM stops after 16 tokens and ignores the model's generation_config.json.
        self._defaults = {"max_tokens": None} | llm.model_config.get_diff_sampling_param() | extra
        try:
            self._parameters(LlmRequest(prompt="."))
        except Exception as error:
            raise SetupError(f"bad extra_body of {model.id}: {_one_line(error)}") from error

    async def stream(self, request: LlmRequest) -> Stream:
        _refuse_tools(request)
        messages = [{"role": m.role, "content": m.content} for m in request.conversation()]
        in_token, out_token, finish = 0, 0, ""
        try:
            parameters = self._parameters(request)
            _, [prompt] = await self._llm.renderer.render_chat_async([messages], self._chat)
            in_token = len(prompt["prompt_token_ids"])
            opening = OPENING if self._starts_in_thought(request, prompt) else ""
            # Closing or cancelling `generate` aborts the request in the engine.
            async with aclosing(self._llm.generate(prompt, parameters, uuid4().hex)) as outputs:
                async for output in outputs:
                    delta = output.outputs[0]
                    out_token += len(delta.token_ids)
                    finish = delta.finish_reason
                    if delta.text:
                        yield Text(opening + delta.text)
                        opening = ""
        except (self._errors.VLLMClientError, ValueError) as error:
            raise HeadwaterError("invalid-request", _one_line(error)) from error
        except Exception as error:
            raise self._failure(error) from error
        if finish not in _FINISH_REASONS:
            raise HeadwaterError("provider", f"the engine ended with {finish!r}", retryable=True)
        yield Done(_FINISH_REASONS[finish], in_token=in_token, out_token=out_token)

    def _parameters(self, request: LlmRequest) -> Any:
        asked = request.model_dump(
            include={"temperature", "top_p", "max_tokens", "stop"}, exclude_none=True
        )
        if request.json_schema is not None:
            schema = self._sampling.StructuredOutputsParams(json=request.json_schema)
            asked["structured_outputs"] = schema
        kinds = self._sampling.RequestOutputKind
        asked["output_kind"] = kinds.DELTA if self._model.streaming else kinds.FINAL_ONLY
        return self._sampling.SamplingParams(**self._defaults | asked)

    def _starts_in_thought(self, request: LlmRequest, prompt: Any) -> bool:
        """Some chat templates write the opening tag themselves, so the model only closes it."""
        if request.json_schema is not None and "reasoning_parser" not in self._model.options:
            return False  # the schema binds from the first token
        end: str = self._llm.get_tokenizer().decode(prompt["prompt_token_ids"][-8:])
        return end.rstrip().endswith(OPENING)

    def _failure(self, error: Exception) -> HeadwaterError:
        if self._llm.errored:
            return HeadwaterError("provider", "the engine has died; the log has the cause")
        if getattr(error, "http_status", None) == 503:
            return HeadwaterError("rate-limited", _one_line(error), retryable=True)
        logger.error("%s failed", self._model.id, exc_info=error)
        return HeadwaterError("provider", "the engine failed; the log has the cause", True)


def _refuse_tools(request: LlmRequest) -> None:
    """Reading tool calls takes a parser for each family of models, which vLLM's server has."""
    if request.tools or any(m.tool_calls or m.tool_call_id for m in request.messages):
        message = "tools are not supported by the engine; use a vLLM server, as `vllm:`"
        raise HeadwaterError("invalid-request", message)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
