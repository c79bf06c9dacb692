import asyncio
import os
import shutil

import pytest

from serve_app.errors import HeadwaterError
from serve_app.events import Done, Failed, Result, Started, Text
from serve_app.service import collect
from serve_app.stored import watching
from tests.support.provider import DROP, HANG, Script, answer

CITY = """---
schema: {type: object, properties: {city: {type: string}}, required: [city]}
---
Name a city."""


@pytest.fixture
def sent(prompt, provider):
    """What the model is asked, or the failure's code and message."""

    async def sent(*args, **kwargs):
        try:
            await collect(prompt(*args, **kwargs))
        except HeadwaterError as error:
            return f"{error.code}: {error}"
        return provider.calls[-1].prompt

    return sent


async def soon(sent, template_id, expected):
    async with asyncio.timeout(10):
        while not (await sent(template_id, {"question": "Q"})).startswith(expected):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_a_text_template_streams_with_the_requests_settings(prompt, provider):
    stream = prompt("question", {"question": "Why?"}, temperature=0.5)
    started, *texts, done = [event async for event in stream]
    assert isinstance(started, Started)
    assert "".join(text.text for text in texts) == "Hello, world"
    assert (done.in_token, done.out_token) == (3, 7)
    assert provider.calls[0].body["messages"] == [{"role": "user", "content": "Why?"}]
    assert provider.calls[0].body["temperature"] == 0.5


async def test_leaving_closes_the_providers_connection(prompt, provider):
    provider.play(Script(["One", HANG]))
    stream = prompt("question", {"question": "Why?"})
    while not isinstance(await anext(stream), Text):
        pass
    await stream.aclose()
    async with asyncio.timeout(10):
        while not provider.calls[0].closed_at:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_the_built_in_templates_hold_their_variables(sent):
    asked = await sent("document-prompt", {"query": "Who?", "documents": ["Ada", "Bo"]})
    assert "[1] Ada\n\n[2] Bo\n" in asked
    assert "Who?" in asked
    facts = [{"s": "Ada", "p": "knows", "o": "Bo"}]
    assert "\nAda | knows | Bo\n" in await sent("kg-prompt", {"query": "Who?", "knowledge": facts})


async def test_a_json_template_gives_one_result(prompt, provider, write):
    write("city.jinja", CITY)
    provider.play(answer('{"city":', ' "Köln"}'))
    result, done = [event async for event in prompt("city")]
    assert result == Result({"city": "Köln"})
    assert isinstance(done, Done)
    assert done.out_token == 7
    assert provider.calls[0].body["response_format"]["json_schema"]["schema"]["required"] == [
        "city"
    ]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (answer('{"city": "Oslo"}', finish="length"), "cut off by the token limit"),
        (answer('{"city": "Oslo"}', finish="content_filter"), "content filter"),
        (answer("Oslo, I think"), "is not JSON"),
        (answer('{"city": 3}'), "at $.city: 3 is not of type 'string'"),
        (Script(['{"city": "Oslo"}', 0.01, DROP]), ""),
    ],
)
async def test_a_bad_json_reply_is_only_an_error(prompt, provider, write, script, cause):
    write("city.jinja", CITY)
    provider.play(script)
    spent, failed = [event async for event in prompt("city")]
    assert spent.out_token
    assert isinstance(failed, Failed)
    assert cause in failed.message


async def test_what_is_missing_is_named(sent, provider):
    assert await sent("question") == (
        "invalid-request: question.jinja, line 1: missing variable: 'question' is undefined"
    )
    assert (await sent("nope")).startswith("not-found: unknown template 'nope'")
    assert not provider.calls


async def test_an_id_is_a_files_name_and_never_a_path(sent, write):
    write("My_Template.v2.jinja", "mine")
    write("._My_Template.v2.jinja", b"\0\5\26\7")
    write(os.fsdecode(b"caf\xe9.jinja"), "a name that is not UTF-8")
    outside = write("../outside.jinja", "outside")
    assert await sent("My_Template.v2") == "mine"
    for other in ("../outside", str(outside.with_suffix("")), "._My_Template.v2", "a\0b"):
        assert (await sent(other)).startswith("not-found")


async def test_workspaces_share_no_templates(sent, write):
    write("mine.jinja", "mine")
    assert await sent("mine") == "mine"
    refusal = await sent("mine", workspace="other")
    assert refusal.startswith("not-found")
    assert refusal.count("mine") == 1


async def test_edits_are_noticed(sent, write):
    await soon(sent, "question", "Q")
    path = write("question.jinja", "one")
    await soon(sent, "question", "one")
    saved = path.stat()
    write("question.jinja", "two")
    os.utime(path, ns=(saved.st_atime_ns, saved.st_mtime_ns))  # as a coarse clock has it
    await soon(sent, "question", "two")
    path.unlink()
    await soon(sent, "question", "Q")


async def test_an_idle_workspace_is_read_afresh(sent, write, monkeypatch):
    monkeypatch.setattr(watching, "IDLE_SECONDS", 0)
    for text in ("one", "two"):
        write("question.jinja", text)
        await soon(sent, "question", text)


async def test_a_broken_file_fails_only_its_own_id(sent, write):
    write("question.jinja", "fine\n{% if %}")
    write("other.jinja", "other")
    assert "question.jinja, line 2" in await sent("question", {"question": "Q"})
    assert await sent("other") == "other"


async def test_an_unreadable_folder_does_not_bring_back_the_built_ins(sent, write):
    folder = write("question.jinja", "mine").parent
    await soon(sent, "question", "mine")
    shutil.rmtree(folder)
    folder.symlink_to(folder)
    await soon(sent, "question", "unavailable")
    folder.unlink()
    await soon(sent, "question", "Q")


async def test_turns_tools_and_a_schema_reach_the_model(prompt, provider):
    turns = [{"role": "assistant", "content": "Which?"}, {"role": "user", "content": "The Wend"}]
    more = {"tools": [{"name": "add"}], "tool_choice": "none", "json_schema": {"type": "string"}}
    reply = await collect(prompt("question", {"question": "Where?"}, messages=turns, **more))
    assert (reply.text, reply.result) == ("Hello, world", None)
    body = provider.calls[0].body
    assert body["messages"] == [{"role": "user", "content": "Where?"}, *turns]
    assert (body["tools"][0]["function"]["name"], body["tool_choice"]) == ("add", "none")
    assert body["response_format"]["json_schema"]["schema"] == {"type": "string"}


async def test_a_json_template_takes_no_second_schema(prompt, write):
    write("city.jinja", "---\nresponse-type: json\n---\nName a city.")
    with pytest.raises(HeadwaterError, match="takes no json_schema"):
        await collect(prompt("city", json_schema={"type": "string"}))
