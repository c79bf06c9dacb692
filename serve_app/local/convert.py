"""Turns a SmolLM2-like safetensors checkpoint into a GGUF file with 8-bit weights."""

import json
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from tqdm import tqdm

from serve_app.errors import SetupError

# llama.cpp has each way of splitting text built in, by name. This is the one it calls `smollm`.
_SPLITTING = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
]
_STORED_AS = {"BF16": Type.BF16, "F16": Type.F16, "F32": Type.F32}


def unsupported(repo: str, cause: str) -> SetupError:
    return SetupError(f"cannot run {repo}: {cause}; name a repo of its GGUF files instead")


class Checkpoint:
    """Refuses what it cannot convert exactly, since a near miss gives fluent nonsense."""

    def __init__(self, repo: str, folder: Path) -> None:
        self._repo = repo
        self._config = self._read(folder / "config.json")
        if (architecture := self._config.get("model_type")) != "llama":
            raise unsupported(repo, f"its architecture is {architecture}, and only llama converts")
        self._rope = self._config.get("rope_parameters") or self._config
        if self._config.get("rope_scaling") or self._rope.get("rope_type", "default") != "default":
            raise unsupported(repo, "its scaled positions do not convert")
        if self._config.get("hidden_act", "silu") != "silu":
            raise unsupported(repo, "its activation does not convert")

        self._tokenizer = self._read(folder / "tokenizer.json")
        if not _splits_like_smollm(self._tokenizer):
            raise unsupported(repo, "only a tokenizer like that of SmolLM2 converts")
        self._chat = self._read(folder / "tokenizer_config.json")
        if (template := folder / "chat_template.jinja").exists():
            self._chat["chat_template"] = template.read_text("utf-8")
        if not self._chat.get("chat_template"):
            raise SetupError(f"{repo} has no chat template; name its Instruct version instead")

    def convert(self, weights: list[Path], target: Path) -> Path:
        draft = target.with_suffix(".part")
        writer = gguf.GGUFWriter(draft, "llama")
        try:
            self._add_shape(writer)
            self._add_tokenizer(writer)
            self._write(writer, weights)
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            return draft.replace(target)
        except (LookupError, TypeError, ValueError) as error:
            raise unsupported(self._repo, f"it does not convert ({error!r:.200})") from error
        finally:
            writer.close()  # type: ignore[no-untyped-call, unused-ignore]
            draft.unlink(missing_ok=True)

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (FileNotFoundError, TypeError, ValueError):
            raise unsupported(self._repo, f"its {path.name} is missing or damaged") from None

    @property
    def _head_size(self) -> int:
        config = self._config
        return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])

    def _add_shape(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        writer.add_name(self._repo)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config.get("num_key_value_heads") or config["num_attention_heads"])
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(float(self._rope.get("rope_theta", 10_000)))
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    def _add_tokenizer(self, writer: gguf.GGUFWriter) -> None:
        model, kinds = self._tokenizer["model"], gguf.TokenType
        tokens = [(f"[PAD{n}]", kinds.UNUSED) for n in range(self._config["vocab_size"])]
        for text, number in model["vocab"].items():
            tokens[number] = (text, kinds.NORMAL)
        for added in self._tokenizer["added_tokens"]:
            kind = kinds.CONTROL if added["special"] else kinds.USER_DEFINED
            tokens[added["id"]] = (added["content"], kind)
        texts = [text for text, _ in tokens]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(texts)
        writer.add_token_types([kind for _, kind in tokens])
        writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
        for role, add in (("bos", writer.add_bos_token_id), ("eos", writer.add_eos_token_id)):
            if token := self._chat.get(f"{role}_token"):
                add(texts.index(token if isinstance(token, str) else token["content"]))
        writer.add_add_bos_token(False)  # the chat template writes all that is needed
        writer.add_chat_template(self._chat["chat_template"])

    def _write(self, writer: gguf.GGUFWriter, weights: list[Path]) -> None:
        """One tensor is in memory at a time."""
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self._config["num_hidden_layers"])
        tensors = {}
        for file in weights:
            for name, tensor in SafetensorsLocal(file).tensors.items():
                if not (gguf_name := names.get_name(name, try_suffixes=(".weight", ".bias"))):
                    raise ValueError(f"unknown tensor {name}")
                tensors[gguf_name] = tensor
        for name, tensor in tensors.items():
            block, block_bytes = gguf.GGML_QUANT_SIZES[kind := _kind_for(tensor)]
            size = int(np.prod(tensor.shape)) // block * block_bytes
            writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tqdm(tensors.items(), f"Converting {self._repo}", unit=" tensors"):
            stored = gguf.dequantize(np.asarray(tensor.mmap_bytes()), _STORED_AS[tensor.dtype])
            values = stored.reshape(tensor.shape)
            if ".attn_q." in name or ".attn_k." in name:
                values = _interleave(values, self._head_size)
            writer.write_tensor_data(gguf.quantize(values, _kind_for(tensor)))
        writer.flush()


def _splits_like_smollm(tokenizer: dict[str, Any]) -> bool:
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    return (
        not tokenizer.get("normalizer")
        and len(steps) == len(_SPLITTING)
        and all(want.items() <= step.items() for want, step in zip(_SPLITTING, steps, strict=True))
    )


def _kind_for(tensor: LocalTensor) -> Type:
    block, _ = gguf.GGML_QUANT_SIZES[Type.Q8_0]
    return Type.Q8_0 if len(tensor.shape) == 2 and tensor.shape[1] % block == 0 else Type.F32


def _interleave(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    order = np.arange(len(rows)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
    return rows[order.ravel()]
