"""Streams through each wire format's adapter, and compares their CPU time for a token."""

import argparse
from contextlib import AbstractContextManager

from benchmarks import servers
from benchmarks.processes import allow_many_sockets

# Each with its model, and the most CPU that it may take relative to the first.
ADAPTERS = {
    "Chat Completions": ("openai:mock", 1.0),
    "Messages": ("anthropic:mock", 1.5),
    "Ollama": ("ollama:mock", 1.5),
    "Bedrock": ("bedrock:mock", 2.0),
}


def headwater(model_url: str) -> AbstractContextManager[servers.Server]:
    """Bedrock's requests are signed, as they are in use."""
    origin = model_url.removesuffix("/v1")
    env = {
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
    return servers.headwater(
        model_url, env=env, models={model: {} for model, _ in ADAPTERS.values()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapters", description=__doc__)
    parser.add_argument("--streams", type=int, default=300)
    parser.add_argument("--tokens", type=int, default=250)
    args = parser.parse_args()
    allow_many_sockets()
    size = {"streams": args.streams, "tokens": args.tokens}
    with servers.mock_model() as model_url, headwater(model_url) as server:
        levels = [server.load(**size, field=f"model={model}")[-1] for model, _ in ADAPTERS.values()]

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
