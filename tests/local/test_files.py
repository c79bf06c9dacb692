import json
from pathlib import Path

import gguf
import numpy as np
import pytest

from serve_app.errors import SetupError
from serve_app.local.files import fetch


def ggufs(*names):
    return {name: b"GGUF" + name.encode() for name in names}


def checkpoint(**config):
    """The least that converts: one tensor, whose row n is all n."""
    rows = np.arange(4, dtype=np.float32).repeat(32).tobytes()
    layout = {"dtype": "F32", "shape": [4, 32], "data_offsets": [0, len(rows)]}
    header = json.dumps({"model.layers.0.self_attn.q_proj.weight": layout}).encode()
    sizes = ["num_hidden_layers", "num_attention_heads", "vocab_size", "intermediate_size"]
    shape = {"hidden_size": 4, "max_position_embeddings": 8, "rms_norm_eps": 1e-5}
    splitting = [
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
    ]
    described = {
        "config.json": {"model_type": "llama"} | dict.fromkeys(sizes, 1) | shape | config,
        "tokenizer_config.json": {"eos_token": "a", "chat_template": "x"},
        "tokenizer.json": {
            "pre_tokenizer": {"pretokenizers": splitting},
            "model": {"vocab": {"a": 0}, "merges": [["a", "a"]]},
            "added_tokens": [],
        },
    }
    files = {name: json.dumps(value).encode() for name, value in described.items()}
    return files | {"model.safetensors": len(header).to_bytes(8, "little") + header + rows}


def test_a_file_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my model.gguf").write_bytes(b"GGUF")
    Path("page.gguf").write_bytes(b"<html>")
    assert fetch("my model.gguf") == tmp_path / "my model.gguf"
    with pytest.raises(SetupError, match="not a GGUF file"):
        fetch("page.gguf")
    for name in ("absent.gguf", "models/absent.gguf", "./a/absent.gguf", "llama3", str(tmp_path)):
        with pytest.raises(SetupError, match="is not a file; give the path"):
            fetch(name)


def test_only_the_right_files_are_downloaded_and_only_once(hub):
    parts = ["big/m-00001-of-00002.gguf", "big/m-00002-of-00002.gguf"]
    hub.repos["o/r"] = ggufs(
        "m-F16.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf", "m[1].gguf", *parts
    )
    names = ["o/r", "o/r/m[1].gguf", f"o/r/{parts[0]}"]
    *paths, _ = hub.fetch(*names)
    chosen = ["m-Q4_K_M.gguf", "m[1].gguf", parts[0]]
    assert [Path(path).read_bytes() for path in paths] == list(ggufs(*chosen).values())
    assert hub.downloads == sorted([*chosen, parts[1]])

    hub.requests.clear()
    assert hub.fetch(*names) == [*paths, "False"]
    assert not hub.requests


def test_two_processes_convert_once_and_a_lost_file_is_made_again_offline(hub):
    hub.repos["o/r"] = checkpoint()
    both = [hub.start_fetch("o/r") for _ in range(2)]
    [path] = {process.communicate()[0].splitlines()[0] for process in both}
    assert hub.downloads == sorted(hub.repos["o/r"])
    [tensor] = gguf.GGUFReader(path).tensors
    rows = gguf.dequantize(tensor.data, tensor.tensor_type)
    assert (tensor.name, rows[:, 0].round().tolist()) == ("blk.0.attn_q.weight", [0, 2, 1, 3])

    Path(path).unlink()
    hub.requests.clear()
    assert hub.fetch("o/r")[0] == path
    assert not hub.requests


def test_half_a_download_is_finished_the_next_time(hub):
    hub.repos["o/r"] = ggufs("m-00001-of-00002.gguf", "m-00002-of-00002.gguf")
    hub.withheld.add("m-00002-of-00002.gguf")
    assert hub.fetch("o/r")[0].startswith("refused: cannot download o/r")
    hub.withheld.clear()
    assert len(list(Path(hub.fetch("o/r")[0]).parent.iterdir())) == 2


def test_each_refusal_is_one_line_with_the_way_out(hub):
    hub.repos = {
        "o/two": ggufs("a.gguf", "b.gguf"),
        "o/page": {"a.gguf": b"<html>"},
        "o/onnx": {"model.onnx": b"x"},
        "o/bert": checkpoint(model_type="bert"),
        "o/long": checkpoint(rope_scaling={"rope_type": "llama3"}),
        "o/words": checkpoint() | {"tokenizer.json": b"{}"},
        "o/base": checkpoint() | {"tokenizer_config.json": b"{}"},
    }
    expected = {
        "o/absent": "no such model; check the name",
        "o/bad name": "write it as OWNER/REPO",
        "o/two": "name a file, as local:o/two/FILE; there are: a.gguf, b.gguf",
        "o/two/c.gguf": "its GGUF files are: a.gguf, b.gguf",
        "o/page": "not a GGUF file",
        "o/onnx": "no GGUF or safetensors weights",
        "o/bert": "architecture is bert",
        "o/long": "scaled positions",
        "o/words": "tokenizer",
        "o/base": "name its Instruct version",
    }
    for line, cause in zip(hub.fetch(*expected), expected.values(), strict=False):
        assert line.startswith("refused: ")
        assert cause in line
    assert "model.safetensors" not in hub.downloads


def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    assert "cannot be reached; connect once" in hub.fetch("o/r")[0]
