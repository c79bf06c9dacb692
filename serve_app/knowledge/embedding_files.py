"""A local embedding model's files, and what they say about how to use it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serve_app import hub
from serve_app.errors import SetupError
from serve_app.knowledge.settings import EmbeddingConfig, Pooling

ONNX_FILE = "onnx/model.onnx"
TENSORS_FILE = "model.safetensors"

_NEEDED = ["config.json", "tokenizer.json"]
_OPTIONAL = [
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
]
# Sentence models accept more tokens than they were trained on, and embed those badly.
_USUAL_WINDOW = 256
_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_tokens": "mean",
    "cls": "cls",
    "cls_token": "cls",
}


def model_folder(name: str) -> Path:
    """`name` is a hub repository, or a path that starts with `/`, `.` or `~`. Blocks."""
    if name.startswith(("/", ".", "~")):
        folder = Path(name).expanduser()
    else:
        has_onnx = ONNX_FILE in hub.list_files(name)
        weights = [ONNX_FILE, f"{ONNX_FILE}_data"] if has_onnx else [TENSORS_FILE]
        _check(name, hub.download(name, _NEEDED + _OPTIONAL), has_onnx)
        folder = hub.download(name, _NEEDED + _OPTIONAL + weights)
    has_onnx = (folder / ONNX_FILE).is_file()
    _check(name, folder, has_onnx)
    if not (has_onnx or (folder / TENSORS_FILE).is_file()):
        raise unusable(name, f"it has neither {ONNX_FILE} nor {TENSORS_FILE}")
    return folder


def _check(name: str, folder: Path, has_onnx: bool) -> None:
    """Needs no weights, so that a model is refused before they are downloaded."""
    if missing := [file for file in _NEEDED if not (folder / file).is_file()]:
        raise unusable(name, f"it has no {', '.join(missing)}")
    model = stated(folder, "config.json")
    kind = (
        model.get("model_type"),
        model.get("hidden_act"),
        model.get("position_embedding_type", "absolute"),
    )
    if not has_onnx and kind != ("bert", "gelu", "absolute"):
        raise unusable(name, f"it has no {ONNX_FILE}, which all but plain BERT models need")
    for module in stated(folder, "modules.json"):
        step = module["type"].rpartition(".")[2]
        if step not in ("Transformer", "Pooling", "Normalize"):
            raise unusable(name, f"its {step} step is not supported")


def unusable(name: str, cause: str) -> SetupError:
    return SetupError(f"{name} cannot be the embedding model: {cause}")


def stated(folder: Path, file: str) -> Any:
    """The content of a JSON file, which is empty if there is no such file."""
    try:
        return json.loads((folder / file).read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot read {folder / file}: {error}") from None


@dataclass(frozen=True)
class Usage:
    window: int
    pooling: Pooling
    query_prefix: str
    passage_prefix: str


def usage_of(folder: Path, config: EmbeddingConfig) -> Usage:
    """The config wins over the model's files."""
    accepted = min(
        stated(folder, "config.json").get("max_position_embeddings") or 512,
        stated(folder, "tokenizer_config.json").get("model_max_length") or 512,
    )
    if config.window and config.window > accepted:
        raise SetupError(f"{config.id} reads {accepted} tokens at most; lower embedding.window")
    trained = stated(folder, "sentence_bert_config.json").get("max_seq_length") or _USUAL_WINDOW
    prompts = stated(folder, "config_sentence_transformers.json").get("prompts") or {}
    query, passage = prompts.get("query"), prompts.get("document") or prompts.get("passage")
    return Usage(
        config.window or min(trained, accepted),
        config.pooling or _pooling(config.name, stated(folder, "1_Pooling/config.json")),
        (query or "") if config.query_prefix is None else config.query_prefix,
        (passage or "") if config.passage_prefix is None else config.passage_prefix,
    )


def _pooling(name: str, settings: dict[str, Any]) -> Pooling:
    flags = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
    modes = " and ".join(flag.removeprefix("pooling_mode_") for flag in flags)
    mode = str(settings.get("pooling_mode") or modes or "mean")
    if mode not in _POOLINGS:
        raise unusable(name, f"it pools by {mode}, and only mean and cls are supported")
    return _POOLINGS[mode]
