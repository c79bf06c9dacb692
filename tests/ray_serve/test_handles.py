import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.provider import HANG, Script
from tests.support.wire import until

DOCUMENTED = {"RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
CONNECT = """
import ray
from ray import serve
from serve_app import *
ray.init()
handle = lambda name: serve.get_deployment_handle(name, "headwater").options(stream=True)
"""


def driver(cluster, program, **env):
    env = os.environ | {"RAY_ADDRESS": cluster.ray_address} | DOCUMENTED | env
    return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)


def test_the_documented_example_runs(cluster, provider):
    page = Path("docs/ray-handles.md").read_text()
    ran = driver(cluster, re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    assert "Hello, world" in ran.stdout, ran.stderr


async def test_every_deployment_streams_typed_events_and_can_be_cancelled(cluster, provider):
    provider.play(Script(["First", HANG]))
    program = """
import time
for name, request in {
    "llm": {"prompt": "Hi"},
    "prompt": PromptRequest(id="question", variables={"question": "Hi"}),
    "document-rag": DocumentRagRequest(query="Where?", collection="rules"),
}.items():
    events = handle(name).remote(request)
    print(next(event for event in events if isinstance(event, Text)))
    events.cancel()
    time.sleep(0.3)
    print(time.monotonic())
print(*handle("llm").remote({"promt": "Hi"}))
"""
    ran = driver(cluster, CONNECT + program)
    *streams, refusal = ran.stdout.splitlines()
    assert streams[::2] == ["Text(text='First')"] * 3, ran.stderr
    for call, moved_on in zip(provider.calls, streams[1::2], strict=True):
        assert await until(lambda call=call: call.closed_at) < float(moved_on)
    assert "promt: unknown key" in refusal


def test_ray_refuses_a_driver_with_another_token(cluster):
    ran = driver(cluster, CONNECT, RAY_AUTH_TOKEN="0" * 64)
    assert ran.returncode
    assert "Authentication" in ran.stderr
