import asyncio
import subprocess
from contextlib import aclosing

import httpx2
import pytest

from tests.support import rules
from tests.support.provider import HANG, Script, answer
from tests.support.up import HEADWATER
from tests.support.wire import all_of, over_sse, text_of, until


class TestThroughRay(rules.StreamRules):
    pass


def ask(url, question):
    body = {"id": "question", "variables": {"question": question}, "streaming": True}
    return over_sse(url, "prompt", body)


async def test_many_streams_keep_their_own_tokens_when_the_first_leaves(url, provider):
    def tokens(question):
        return [f"{question}:{n} " for n in range(30)]

    provider.play(lambda call: answer(*tokens(call.prompt.split()[-1]), gap=0.03))
    async with aclosing(ask(url, "carrier")) as first:
        await anext(first)
        others = asyncio.gather(*(all_of(ask(url, f"q{n}")) for n in range(120)))
        await until(lambda: len(provider.calls) > 20)
    for n, messages in enumerate(await others):
        assert text_of(messages) == "".join(tokens(f"q{n}"))
        rules.assert_ends_once(messages)


async def test_a_prompt_larger_than_a_grpc_message_arrives_whole(url, provider):
    prompt = "é" * 3_000_000
    provider.play(lambda call: answer(call.prompt))
    response = await asyncio.to_thread(
        httpx2.post, f"{url}/api/v1/text-completion", json={"prompt": prompt}, timeout=60
    )
    assert response.json()["response"] == prompt


def test_the_real_model_answers_about_a_real_document(url, tmp_path):
    def headwater(*arguments):
        command = [HEADWATER, *arguments, "-u", url, "-C", "harbour"]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    (tmp_path / "light.md").write_text("# Lighthouse\n\nThe lighthouse of Vell is painted purple.")
    headwater("ingest", str(tmp_path))
    settings = "--model=small", "--temperature=0", "--max-tokens=40"
    answered = headwater("ask", "What colour is the lighthouse of Vell?", *settings)
    assert "purple" in answered.stdout.lower()
    assert "light.md" in answered.stderr


@pytest.mark.parametrize("deployment", ["llm", "gateway"])
async def test_a_killed_replica_ends_its_streams_and_comes_back(cluster, provider, deployment):
    provider.play(Script(["First", HANG]))
    streams = [ask(cluster.url, "hold") for _ in range(3)]
    for stream in streams:
        await anext(stream)
    cluster.replica(deployment).kill()

    async with asyncio.timeout(5):
        endings = await asyncio.gather(*map(all_of, streams), return_exceptions=True)
    for ending in endings:
        if deployment == "gateway":
            assert isinstance(ending, Exception)
        else:
            assert [message["error"]["code"] for message in ending] == ["unavailable"]
    await until(lambda: all(call.closed_at for call in provider.calls))

    def healthy():
        try:
            return httpx2.get(f"{cluster.url}/healthz").is_success
        except httpx2.TransportError:
            return False

    await until(healthy, seconds=55)
    provider.play(answer("Back"))
    assert text_of(await all_of(ask(cluster.url, "again"))) == "Back"
