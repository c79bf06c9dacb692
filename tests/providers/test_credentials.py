"""Credentials that expire, through google-auth and botocore."""

import asyncio
import json
import os
import shlex
import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from serve_app.errors import SetupError
from serve_app.events import Text
from serve_app.llm.refusals import ProviderError
from serve_app.service import collect
from tests.providers.vendors import AWS, AWS_TOKEN, KEY
from tests.support.wire import until

on_vertex = pytest.mark.parametrize("vendor", ["vertex-gemini"], indirect=True)
on_bedrock = pytest.mark.parametrize("vendor", ["bedrock"], indirect=True)


@pytest.fixture(autouse=True)
def answering(far_end):
    far_end.streams(far_end.wire.stream([Text("Hi")]))


@on_vertex
async def test_one_token_serves_every_request(ask, far_end):
    # The token comes from this very loop, so a blocking refresh would never get it.
    replies = await asyncio.gather(*(collect(ask()) for _ in range(10)))
    assert ([reply.text for reply in replies], far_end.tokens_issued) == (["Hi"] * 10, 1)


@on_vertex
async def test_no_request_waits_while_a_token_still_works(connect, far_end):
    allowed = asyncio.Event()

    async def nearly_spent():
        if far_end.tokens_issued > 1:
            await allowed.wait()
        return web.json_response({"access_token": KEY, "expires_in": 100})

    far_end.issue_token = nearly_spent
    ask = await connect()
    for _ in range(3):
        assert (await collect(ask())).text == "Hi"
    await until(lambda: far_end.tokens_issued == 2)
    allowed.set()


@on_vertex
async def test_a_refused_key_is_final_but_is_tried_for_the_next_request(connect, far_end):
    async def refuse():
        return web.json_response({"error": "invalid_grant"}, status=400)

    far_end.issue_token = refuse
    ask = await connect(options={"credentials_file": os.environ["GOOGLE_APPLICATION_CREDENTIALS"]})
    with pytest.raises(ProviderError, match="no access token: invalid_grant") as caught:
        await collect(ask())
    assert not caught.value.retryable
    far_end.issue_token = far_end.token_for_an_hour
    assert (await collect(ask())).text == "Hi"


@on_vertex
@pytest.mark.parametrize("content", ["secret", "[]", '{"type": "service_account"}'])
async def test_a_bad_key_file_is_named_and_not_quoted(connect, tmp_path, content):
    (file := tmp_path / "key.json").write_text(content)
    for options in ({}, {"credentials_file": str(file)}):
        with pytest.raises(SetupError, match=r"key.json is not a key file$"):
            await connect(options=options)


@on_bedrock
async def test_no_credentials_stop_the_start(connect, monkeypatch):
    for name in AWS:
        monkeypatch.delenv(name)
    with pytest.raises(SetupError, match="no AWS credentials"):
        await connect()


@on_bedrock
async def test_a_profile_is_renewed_before_it_expires(connect, tmp_path):
    def issue(token, seconds):
        expiry = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        keys = {"AccessKeyId": "AKID", "SecretAccessKey": KEY, "SessionToken": token}
        issued.write_text(json.dumps(keys | {"Version": 1, "Expiration": expiry}))

    issued = tmp_path / "issued"
    command = shlex.join([sys.executable, "-Sc", f"print(open({str(issued)!r}).read())"])
    (tmp_path / "AWS_CONFIG_FILE").write_text(f"[profile work]\ncredential_process = {command}")
    issue("about-to-expire", 20)
    ask = await connect(options={"profile": "work"})
    with pytest.raises(ProviderError, match="wrong key"):
        await collect(ask())
    issue(AWS_TOKEN, 3600)
    assert (await collect(ask())).text == "Hi"
