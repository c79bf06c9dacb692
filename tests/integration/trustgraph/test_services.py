"""The five streaming services, as TrustGraph's own commands and clients see them."""

from contextlib import nullcontext

import pytest

from serve_app.config import Config
from serve_app.events import Done, Source, Sources, Text
from tests.support import rules
from tests.support import server as servers
from tests.support.provider import DROP, Script, answer
from tests.support.server import Server

pytestmark = pytest.mark.integration

TOKEN, ANSWER = "tg_sesame", "On Harter Fell"

ARGUMENTS = {
    "llm": ["Be brief.", "Where?"],
    "prompt": ["question", "question=Where?"],
    "graph-rag": ["-q", rules.QUESTION, "-C", "rules"],
    "document-rag": ["-q", rules.QUESTION, "-C", "rules"],
    "agent": ["-q", "Where?"],
}
# These fail before they send anything.
BROKEN_WITHOUT_STREAMING = {"1.7": {"llm", "prompt"}, "2.11": {"graph-rag"}}

CLIENTS = """
import inspect

user = {"user": "trustgraph"} if LINE == "1.7" else {}
where = user | {"collection": "rules"}
CALLS = {
    "text_completion": (("Be brief.", "Where?"), {}),
    "prompt": (("question", {"question": "Where?"}), {}),
    "graph_rag": (("Where does the river rise?",), where),
    "document_rag": (("Where does the river rise?",), where),
    "agent": (("Where?",), user),
}

def text(piece):
    if isinstance(piece, dict):
        return piece["answer"]
    if type(piece).__name__ in ("AgentThought", "AgentObservation"):
        return ""
    return piece if isinstance(piece, str) else getattr(piece, "text", None) or piece.content

def pieces(result):
    return [t for t in map(text, result if inspect.isgenerator(result) else [result]) if t]

def each(name, flow, **options):
    for method, (arguments, keywords) in CALLS.items():
        if hasattr(flow, method):
            yield f"{name} {method}", getattr(flow, method)(*arguments, **keywords, **options)

async def run_async():
    socket = api.async_socket()
    for name, call in [
        *each("async rest", api.async_flow().id("default")),
        *each("async socket", socket.flow("default")),
        *each("async stream", socket.flow("default"), streaming=True),
    ]:
        result = await call
        is_stream = hasattr(result, "__aiter__")
        out[name] = [t async for p in result if (t := text(p))] if is_stream else pieces(result)
    await socket.aclose()

socket = api.socket()
for name, result in each("rest", api.flow().id("default")):
    out[name] = pieces(result)
for name, result in each("stream", socket.flow("default"), streaming=True):
    out[name] = pieces(result)
for name, result in each("socket", socket.flow("default")):
    # In 1.7 the others return a generator that gives nothing.
    if LINE != "1.7" or name == "socket agent":
        out[name] = pieces(result)
socket.close()
asyncio.run(run_async())
"""


def model(call):
    if "Final Answer" in call.prompt:
        return answer("Thought: I know.\n", "Final Answer: On", " Harter", " Fell")
    return answer("On", " Harter", " Fell")


@pytest.fixture(scope="module")
def url(running_provider, tmp_path_factory):
    data = {"data": str(tmp_path_factory.mktemp("data"))}
    config = Config.checked(running_provider.settings() | data)
    with Server(config) as server:
        rules.load_documents(server.url)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HEADWATER_TOKEN", TOKEN)
            with Server(config) as guarded:
                patch.undo()
                yield {None: server.url, TOKEN: guarded.url}


@pytest.fixture(autouse=True)
def playing(provider):
    provider.play(model)


@pytest.mark.parametrize("token", [None, TOKEN], ids=["open", "token"])
def test_the_five_commands(official, url, provider, token):
    lines = [[f"tg-invoke-{name}", *arguments] for name, arguments in ARGUMENTS.items()]
    broken = {f"tg-invoke-{name}" for name in BROKEN_WITHOUT_STREAMING[official.line]}
    lines += [[*line, "--no-streaming"] for line in lines if line[0] not in broken]
    code = f"out = {{' '.join(line): command(*line) for line in {lines}}}"
    printed = official.python(url[token], code, token)
    assert {line: text.strip() for line, text in printed.items()} == dict.fromkeys(printed, ANSWER)
    assert len(provider.calls) == len(lines)
    assert sum("rises on Harter Fell" in call.prompt for call in provider.calls) >= 3


@pytest.mark.parametrize("official", ["2.11"], indirect=True)
def test_what_2_11_adds(official, url):
    code = """
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        for name in ("graph-rag", "document-rag", "agent"):
            out[name] = command(f"tg-invoke-{name}", "-x", "-q", "Which river?", "-C", "rules")
        command("tg-invoke-graph-rag", "--show-usage", "-q", "Which river?", "-C", "rules")
    out["notes"], out["models"] = notes.getvalue(), command("tg-list-models")
    command("tg-start-flow", "-w", "team", "-n", "everything", "-i", "ours", "-d", "Ours")
    out["team"] = command("tg-invoke-llm", "-w", "team", "-f", "ours", "", "Where?")
    out["others"] = command("tg-invoke-llm", "-f", "ours", "", "Where?")
    """
    printed = official.python(url[None], code)
    for name in ("graph-rag", "document-rag", "agent", "team"):
        assert printed[name].strip() == ANSWER
    assert "wend.md" in printed["notes"] and "Output tokens: 7" in printed["notes"]
    assert "openai:mock" in printed["models"] and "unknown flow" in printed["others"]


def test_a_command_as_it_is_installed(official, url):
    assert official.run(url[TOKEN], "tg-invoke-llm", "-t", TOKEN, "", "Where?") == f"{ANSWER}\n"


def test_the_sync_and_async_socket_and_rest_clients(official, url):
    answers = official.python(url[TOKEN], f"LINE = {official.line!r}\n{CLIENTS}", TOKEN)
    assert len(answers) == {"1.7": 25, "2.11": 29}[official.line]
    for name, pieces in answers.items():
        assert "".join(pieces) == ANSWER, name
        assert len(pieces) == (3 if "stream" in name else 1), name


def test_a_wrong_token_gets_nothing(official, url, provider):
    code = """
out["socket"] = command("tg-invoke-llm", "", "Where?")
out["rest"] = command("tg-invoke-document-rag", "-q", "Where?", "--no-streaming")
"""
    printed = official.python(url[TOKEN], code, "tg_wrong")
    assert "401" in printed["rest"]
    assert {"1.7": "401", "2.11": "auth failure"}[official.line] in printed["socket"]
    assert not provider.calls


def test_failures_reach_the_user_with_their_cause(official, url, provider):
    provider.play(Script(["On", 0.05, DROP]))
    code = """
out["unknown flow"] = command("tg-invoke-llm", "-f", "other", "", "Where?")
out["unknown template"] = command("tg-invoke-prompt", "other")
out["openai:mock"] = command("tg-invoke-llm", "", "Where?")
try:
    api.flow().id("default").structured_query("Where?")
except Exception as error:
    out["not served"] = f"Exception: {error}"
"""
    printed = official.python(url[None], code)
    assert len(printed) == 4
    for cause, text in printed.items():
        assert "Exception: " in text and cause in text


def test_many_long_sources_fit_the_clients_frames(official, config):
    passage = Source("d", "Rivers", "The Wend rises. " * 200, 1.0)

    async def rag(request, caller):
        for event in (Sources((passage,) * 1000), Text(ANSWER), Done()):
            yield event

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(servers, "in_process", lambda *_: nullcontext({"document-rag": rag}))
        with Server(config) as server:
            assert official.run(server.url, "tg-invoke-document-rag", "-q", "?").strip() == ANSWER
