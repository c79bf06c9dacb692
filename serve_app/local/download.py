"""Chooses which of a hub repo's files make the model, and gets them."""

import glob
import re
from pathlib import Path, PurePosixPath

from serve_app import hub
from serve_app.errors import SetupError

# The usual balance of size and quality first, then the nearest to it.
_PREFERRED = ("q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0", "f16")
_SHARD = re.compile(r"-(\d{5})(-of-\d{5}\.gguf)$")


def download_model(name: str, folder: Path) -> Path:
    """A model that must be converted is written to `folder`."""
    owner, repo_name, *inside = name.split("/")
    repo, wanted = f"{owner}/{repo_name}", "/".join(inside)
    files = hub.list_files(repo)
    models = sorted(filter(_is_model, files))
    if wanted and wanted not in models:
        raise SetupError(f"{repo} has no model {wanted}; its GGUF files are: {_some(models)}")
    if models:
        chosen = wanted or _choose(repo, models)
        return hub.download(repo, [_SHARD.sub(r"-*\2", glob.escape(chosen))]) / chosen

    from serve_app.local.convert import Checkpoint, unsupported

    if not any(re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", file) for file in files):
        raise unsupported(repo, "it has no GGUF or safetensors weights")
    # The description comes first, so that a model which cannot run costs no large download.
    described = hub.download(repo, ["config.json", "tokenizer*.json", "chat_template.jinja"])
    checkpoint = Checkpoint(repo, described)
    weights = hub.download(repo, ["model.safetensors", "model-*-of-*.safetensors"])
    return checkpoint.convert(sorted(weights.glob("model*.safetensors")), folder / "model.gguf")


def _is_model(file: str) -> bool:
    """Not a vision projector, an importance matrix, or a later part of a split model."""
    name = PurePosixPath(file).name.lower()
    shard = _SHARD.search(name)
    is_aid = "mmproj" in name or name.startswith("imatrix")
    return name.endswith(".gguf") and not is_aid and (not shard or int(shard[1]) == 1)


def _choose(repo: str, models: list[str]) -> str:
    for quantisation in _PREFERRED:
        if matching := [model for model in models if quantisation in model.lower()]:
            return min(matching, key=len)
    if len(models) > 1:
        raise SetupError(f"name a file, as local:{repo}/FILE; there are: {_some(models)}")
    return models[0]


def _some(models: list[str]) -> str:
    return ", ".join(models[:12] + ["..."] * (len(models) > 12)) or "none"
