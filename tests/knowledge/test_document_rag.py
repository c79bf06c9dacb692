"""Document RAG, and all that Graph RAG shares with it."""

import asyncio
import base64
import inspect
import random
import time
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from serve_app import hub
from serve_app.config import Config
from serve_app.errors import HeadwaterError
from serve_app.events import Done, Progress, Source, Sources, Text
from serve_app.knowledge.context import fit
from serve_app.requests import (
    Caller,
    DeleteRequest,
    DocumentRagRequest,
    GraphRagRequest,
    SearchRequest,
)
from serve_app.service import collect
from serve_app.tokens import SEPARATOR_TOKENS, estimate_tokens
from serve_app.wiring import in_process
from tests.support.provider import HANG, Script

MANUAL = Path(__file__).with_name("manual.md").read_text("utf-8")


@pytest.fixture
def config(provider, tmp_path):
    return Config.checked(provider.settings(context_window=2048) | {"data": str(tmp_path)})


@pytest.fixture(params=["document-rag", "graph-rag"])
async def service(config, request):
    async with in_process(config, request.param) as services:
        yield services[request.param]


@pytest.fixture
def ask(service, request):
    graph = request.node.callspec.params["service"] == "graph-rag"
    kind = GraphRagRequest if graph else DocumentRagRequest
    return lambda query, **more: service(kind(query=query, **more), Caller())


@pytest.fixture
def search(service):
    async def search(query, workspace="default", **more):
        stream = service(SearchRequest(query=query, **more), Caller(workspace=workspace))
        return (await collect(stream)).sources.sources

    return search


async def test_questions_find_their_sections(ingest, search):
    await ingest("manual.md", MANUAL)
    expected = {
        "Which port does it use?": "Network",
        "What happens when a task crashes?": "Retries",
        "I forgot my login": "Access",
        "How do I keep my data safe and get it back later?": "Backups",
        "KX-9020": "Errors",
        '"bind_address"': "Network",
        "明日の東京": "天気",
    }
    best = {question: (await search(question))[0].text for question in expected}
    assert {q: text.split("\n")[0].split(" > ")[-1] for q, text in best.items()} == expected


async def test_any_question_can_be_searched(ingest, search):
    await ingest("manual.md", MANUAL)
    for query in ["the", "???", "a AND (", "it's \"", "\0", "word " * 5000, "Kiln " * 5000]:
        assert len(await search(query, limit=3)) == 3


LANGUAGES = {
    "zh": ("长江是亚洲最长的河流，流经重庆和武汉。", "哪条河经过武汉"),
    "zh2": ("黄河发源于青海，最后在山东入海。", "青海"),
    "ja": ("新幹線は東京と大阪を結んでいます。", "大阪へ行く電車"),
    "ko": ("서울은 대한민국의 수도입니다.", "대한민국 수도"),
    "th": ("แม่น้ำเจ้าพระยาไหลผ่านกรุงเทพมหานคร", "กรุงเทพ"),
    "th2": ("เชียงใหม่อยู่ทางภาคเหนือของประเทศ", "ภาคเหนือ"),
    "hi": ("गंगा नदी वाराणसी से होकर बहती है।", "वाराणसी कहाँ है"),
    "ar": ("يَمُرُّ نَهْرُ النِّيلِ بِمَدِينَةِ أَسْوَان", "اسوان"),
    "ru": ("Волга впадает в Каспийское море.", "КАСПИЙСКОЕ"),
    "de": ("Die Hauptstraße führt über die Brücke.", "HAUPTSTRASSE"),
    "tr": ("İstanbul iki kıtada yer alır.", "kitada"),
}  # fmt: skip


async def test_keywords_are_found_in_any_script(ingest, search):
    for name, (text, _) in LANGUAGES.items():
        await ingest(f"{name}.txt", text)
    for name, (_, question) in LANGUAGES.items():
        assert (await search(question))[0].document_id == f"{name}.txt"


async def test_a_search_sees_each_change_of_its_own_workspace(ingest, library, search):
    async def texts(**more):
        return {each.text.split("\n")[-1] for each in await search("colour", **more)}

    await ingest("door.txt", "The door is red.")
    await ingest("door.txt", "The door is secret.", workspace="other")
    assert await texts() == {"The door is red."}
    await ingest("door.txt", "The door is blue.")
    await ingest("gate.txt", "The gate is green.")
    assert await texts() == {"The door is blue.", "The gate is green."}
    await collect(library(DeleteRequest(collection="default", document_id="door.txt"), Caller()))
    assert await texts() == {"The gate is green."}
    await collect(library(DeleteRequest(collection="default", document_id="gate.txt"), Caller()))
    with pytest.raises(HeadwaterError, match="no documents"):
        await texts()
    assert await texts(workspace="other") == {"The door is secret."}


async def test_sources_come_first_and_are_what_the_model_gets(ingest, ask, search, provider):
    await ingest("manual.md", MANUAL)
    events = [e async for e in ask("Which port?", doc_limit=2, temperature=0.5)]
    assert events[0] == Progress("searching")
    given = next(event for event in events if not isinstance(event, Progress))
    assert given.sources == await search("Which port?", limit=2)
    assert isinstance(events[-1], Done)
    assert "".join(e.text for e in events if isinstance(e, Text)) == "Hello, world"
    [call] = provider.calls
    first, second = given.sources
    assert (first.document_id, first.title) == ("manual.md", "Kiln manual")
    assert first.score >= second.score
    assert all(text in call.prompt for text in ("Which port?", first.text, second.text))
    assert call.prompt.count("Kiln manual") == 2
    assert call.body["temperature"] == 0.5


async def test_without_documents_no_model_is_called(ingest, ask, provider):
    await ingest("manual.md", MANUAL)
    [failed] = [event async for event in ask("Which port?", collection="other")]
    assert failed.code == "not-found"
    assert failed.message.endswith("'other' has no documents; check its name, or add some to it")
    assert not provider.calls


@pytest.mark.parametrize("request_", [{"query": "why " * 2000}, {"query": "a", "max_tokens": 2000}])
async def test_a_request_that_leaves_no_room_is_refused(ask, request_):
    with pytest.raises(HeadwaterError, match=r"no room.*context_window"):
        await collect(ask(**request_))


async def test_a_caller_who_leaves_frees_the_provider(ingest, ask, provider):
    await ingest("manual.md", MANUAL)
    provider.play(Script(["first", HANG]))
    async with aclosing(ask("Which port?")) as events:
        while not isinstance(await anext(events), Text):
            pass
    left = time.monotonic()
    await asyncio.sleep(0.25)
    assert provider.calls[0].closed_at - left < 0.25


noise = random.Random(0)
SAMPLES = {
    "prose": MANUAL * 8,
    "code": inspect.getsource(random)[:8000],
    "digits": " ".join(str(noise.random()) for _ in range(300)),
    "base64": base64.b64encode(noise.randbytes(4000)).decode(),
    "finnish": "Järjestelmänvalvoja voi vaihtaa käyttäjän unohtuneen salasanan. " * 100,
    "chinese": "服务器默认监听本机端口，管理员可以重置密码。" * 150,
    "amharic": "አገልጋዩ በዚህ ወደብ ላይ ያዳምጣል። " * 200,
    "emoji": "🧪🪐 🦭 " * 600,
}


@pytest.mark.parametrize("service", ["document-rag"], indirect=True)
@pytest.mark.parametrize("kind", SAMPLES)
async def test_the_prompt_fits_the_window_by_a_real_tokenizer(ingest, ask, provider, kind):
    folder = hub.download("HuggingFaceTB/SmolLM2-135M-Instruct", ["tokenizer.json"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    await ingest("sample.txt", SAMPLES[kind])
    await collect(ask(SAMPLES[kind][:40], max_tokens=500))
    assert 400 < len(tokenizer.encode(provider.calls[0].prompt).ids) <= 2048 - 500


@given(st.lists(st.text(min_size=1, max_size=200), min_size=1), st.integers(32, 600))
def test_the_context_starts_with_the_best_passage_and_keeps_to_its_room(texts, room):
    chosen = fit(Sources(tuple(Source("id", "title", text, 1) for text in texts)), room).sources
    assert chosen[0].text
    assert texts[0].startswith(chosen[0].text)
    assert all(any(text.startswith(source.text) for text in texts) for source in chosen)
    assert sum(estimate_tokens(source.text) + SEPARATOR_TOKENS for source in chosen) <= room
