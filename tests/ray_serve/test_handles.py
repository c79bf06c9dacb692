import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from serve_app.launch.cluster import NODE_ENVIRONMENT
from tests.support.provider import DROP, HANG, Script, answer
from tests.support.wire import until

DOCUMENTED = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
AS_A_JOB = NODE_ENVIRONMENT | {"RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "1"}
LEFT = ["break", "async break", "raise", "cancelled reply", "plain", "rag", "exit"]
# Follows the examples, in their driver. Each call's prompt tells the provider what to play.
CHECKS = """
import json, pickle, time
from concurrent.futures import ThreadPoolExecutor
from serve_app import HeadwaterError

seen = {"bound": get_handle("llm", app="translator")(prompt="Hi").reply().text}
serve.delete("shouter", _blocking=False)
serve.delete("translator", _blocking=False)


def moved_on(name):
    time.sleep(0.5)
    seen[name] = time.monotonic()


def first_text(events):
    for event in events:
        if isinstance(event, Text):
            return event.text


def failure(call):
    try:
        call()
    except HeadwaterError as error:
        return f"{error.code}: {error}"


async def leave():
    async for event in llm(prompt="hang: async break"):
        if isinstance(event, Text):
            break
    await asyncio.to_thread(moved_on, "async break")
    try:
        await asyncio.wait_for(llm(prompt="hang: cancelled reply"), 1.5)
    except TimeoutError:
        await asyncio.to_thread(moved_on, "cancelled reply")


kept = llm(prompt="hang: break")
first_text(kept)
moved_on("break")
asyncio.run(leave())
try:
    for event in llm(prompt="hang: raise"):
        if isinstance(event, Text):
            raise KeyError
except KeyError:
    moved_on("raise")
first_text(get_handle("document-rag")(query="hang: rag", collection="rules"))
moved_on("rag")
plain = serve.get_deployment_handle("llm", "headwater").options(stream=True)
first_text(events := plain.remote({"prompt": "hang: plain"}))
events.cancel()
moved_on("plain")

texts = lambda events: "".join(event.text for event in events if isinstance(event, Text))
with ThreadPoolExecutor(4) as threads:
    seen["threads"] = list(threads.map(lambda _: texts(llm(prompt="long")), range(4)))
seen["pickled"] = pickle.loads(pickle.dumps(llm))({"prompt": "Hi"}).reply().text
seen["library"] = get_handle("library")().reply().value
seen["misspelt"] = [failure(lambda: llm(promt="Hi")), str(*plain.remote({"promt": "Hi"}))]
seen["unknown"] = [failure(lambda: get_handle("lm")), failure(lambda: get_handle("llm", "no"))]
seen["before the drop"] = before = []
seen["dropped"] = failure(lambda: [before.append(type(e).__name__) for e in llm(prompt="drop")])
print(json.dumps(seen))
first_text(llm(prompt="hang: exit"))
"""
LONG = [f"{number:0100}" for number in range(3000)]


def driver(cluster, program, folder, **env):
    env = os.environ | {"RAY_ADDRESS": cluster.ray_address} | DOCUMENTED | env
    command = [sys.executable, "-c", program]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def script_for(call):
    if "hang: " in call.prompt:
        return Script(["First", HANG])
    others = {"drop": Script(["First", 0.2, DROP]), "long": answer(*LONG, gap=0.0)}
    return others.get(call.prompt) or answer("Hello", ", ", "world")


@pytest.mark.parametrize("env", [{}, pytest.param(AS_A_JOB, marks=pytest.mark.deploy)])
async def test_the_examples_run_and_leaving_stops_the_model(cluster, provider, tmp_path, env):
    """All in one driver, since each takes seconds to start."""
    provider.play(script_for)
    settings = provider.settings() | {"data": str(tmp_path / "data")}
    (tmp_path / "headwater.yaml").write_text(yaml.safe_dump(settings))
    examples = re.findall(
        r"```python\n(.*?)```", Path("docs/ray-handles.md").read_text(), re.DOTALL
    )
    ran = driver(cluster, "\n".join([*examples, CHECKS]), tmp_path, **env)
    assert ran.returncode == 0, ran.stderr
    assert "Traceback" not in ran.stderr
    *printed, report = (line for line in ran.stdout.splitlines() if "pid=" not in line)
    hello, seen = "Hello, world", json.loads(report)
    assert printed == [hello, hello, "Hello", f"{hello} stop", hello.upper(), hello]

    for way in LEFT:
        [call] = (call for call in provider.calls if f"hang: {way}" in call.prompt)
        assert await until(lambda call=call: call.closed_at) < seen.get(way, float("inf")), way
    assert set(LEFT) - set(seen) == {"exit"}

    assert seen["bound"] == seen["pickled"] == hello
    assert seen["threads"] == ["".join(LONG)] * 4
    assert "rules" in [collection["name"] for collection in seen["library"]["collections"]]
    assert all("promt: unknown key" in refusal for refusal in seen["misspelt"])
    assert [refusal.split(":")[0] for refusal in seen["unknown"]] == ["not-found"] * 2
    assert seen["before the drop"] == ["Started", "Text"]
    assert seen["dropped"]


def test_ray_refuses_a_driver_with_another_token(cluster, tmp_path):
    ran = driver(cluster, "import ray; ray.init()", tmp_path, RAY_AUTH_TOKEN="0" * 64)
    assert ran.returncode
    assert "Authentication" in ran.stderr
