import json
import time

import httpx2

from tests.support.provider import answer


class Admin:
    """Calls a gateway over REST."""

    def __init__(self, url):
        self.url, self.http = url, httpx2.Client(verify=False, trust_env=False, timeout=60)

    def call(self, path, **body):
        return self.http.post(f"{self.url}/api/v1/{path}", json=body).json()

    def put(self, kind, key, record, **scope):
        values = [{"type": kind, "key": key, "value": json.dumps(record)}]
        return self.call("config", operation="put", values=values, **scope)

    def get(self, kind, key):
        reply = self.call("config", operation="get", keys=[{"type": kind, "key": key}])
        return reply["values"][0]["value"]

    def delete(self, kind, key):
        return self.call("config", operation="delete", keys=[{"type": kind, "key": key}])

    def start_flow(self, name, **parameters):
        return self.call("flow", operation="start-flow", flow_id=name, parameters=parameters)


def with_a_second_model(provider):
    settings = provider.settings()
    settings["models"]["big"] = {"id": "openai:big-1", "base_url": provider.url, "retries": 0}
    return settings


def echo(call):
    """A model that repeats all that it was sent."""
    return answer(call.prompt, gap=0.0)


def soon(check, seconds=10):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.02)
