"""Streams through each wire format's adapter, and compares their CPU time for a token."""

import argparse
import json
import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import servers
from benchmarks.__main__ import load

# Each with its model, and the most CPU that it may take relative to the first.
ADAPTERS = {
    "Chat Completions": ("openai:mock", 1.0),
    "Messages": ("anthropic:mock", 1.5),
    "Ollama": ("ollama:mock", 1.5),
    "Bedrock": ("bedrock:mock", 2.0),
}


@contextmanager
def headwater(model_url: str) -> Iterator[servers.Server]:
    """Bedrock's requests are signed, as they are in use."""
    origin, port = model_url.removesuffix("/v1"), servers.free_port()
    env = {
        "OPENAI_BASE_URL": model_url,
        "OPENAI_API_KEY": "bench",
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": "bench",
        "OLLAMA_HOST": origin,
        "OLLAMA_API_KEY": "bench",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": origin,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "bench",
        "AWS_SECRET_ACCESS_KEY": "bench",
        "AWS_SESSION_TOKEN": "bench",
        "AWS_BEARER_TOKEN_BEDROCK": "",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    models: dict[str, object] = {model: {} for model, _ in ADAPTERS.values()}
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(json.dumps({"model": "openai:mock", "models": models}))
        flags = ["--config", config, "--port", port, "--data", Path(folder, "data")]
        command = [sys.executable, "-m", "serve_app", "up", *flags]
        with servers.started(command, port, "/healthz", env) as server:
            yield server


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapters", description=__doc__)
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument("--tokens", type=int, default=250)
    args = parser.parse_args()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    size = (f"--streams={args.streams}", f"--tokens={args.tokens}")
    with servers.mock_model() as model_url, headwater(model_url) as server:
        levels = [load(server, *size, f"--field=model={model}") for model, _ in ADAPTERS.values()]

    print(f"| Adapter | Holds {args.streams} streams | CPU per token, µs | Relative | Allowed |")
    print("| --- | --- | --- | --- | --- |")
    costs = [level["cpu_us_per_token"] or float("nan") for level in levels]
    met = True
    for (name, (_, allowed)), level, cost in zip(ADAPTERS.items(), levels, costs, strict=True):
        held, relative = level["held"], cost / costs[0]
        met = met and held and relative <= allowed
        print(f"| {name} | {'yes' if held else 'no'} | {cost} | {relative:.2f} | {allowed:g} |")
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
