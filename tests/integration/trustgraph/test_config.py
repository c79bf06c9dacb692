"""Prompts, tools and flows, set and shown by TrustGraph's own commands."""

import json
import random

import pytest

from benchmarks.servers import free_port
from serve_app.config import Config
from serve_app.prompt.ibis.functions import FILTERS
from serve_app.prompt.stored import IbisPart
from tests.agent.support import MCP_COMMAND, act, in_turn
from tests.agent.test_mcp import listens, process
from tests.support.provider import answer
from tests.support.server import Server
from tests.trustgraph.ibis_cases import CASES, VARIABLES
from tests.trustgraph.support import echo, soon, with_a_second_model

pytestmark = pytest.mark.integration


@pytest.fixture
def config(provider, tmp_path):
    return Config.checked(with_a_second_model(provider) | {"data": str(tmp_path)})


@pytest.fixture
def commands(official, config):
    """Runs commands against a server that is started anew, and gives what each printed."""

    def commands(*lines, services=("prompt",)):
        with Server(config, *services) as server:
            return official.python(server.url, f"out = [command(*line) for line in {lines!r}]")

    return commands


def test_prompts(commands, provider):
    provider.play(lambda call: answer('{"city": "Oxby"}') if "JSON" in call.prompt else echo(call))
    source = "{% for n in range(2) %}{{ loop.count }}{% endfor %} {{ who || 'you' }}"
    schema = json.dumps({"type": "object", "required": ["city"]})
    before, *set_lines, refused = commands(
        ["tg-show-prompts"],
        ["tg-set-prompt", "--system", "Be brief."],
        ["tg-set-prompt", "--id", "count", "--prompt", source],
        ["tg-set-prompt", "--id", "city", "--prompt=JSON", "--response=json", "--schema", schema],
        ["tg-set-prompt", "--id", "bad", "--prompt", "{% include 'x' %}"],
    )
    assert "System prompt:" in before and "Exception" not in before
    assert set_lines == ["System prompt set.\n", "Prompt set.\n", "Prompt set.\n"]
    assert "'include' is not supported" in refused

    shown, counted, city = commands(
        ["tg-show-prompts"], ["tg-invoke-prompt", "count"], ["tg-invoke-prompt", "city"]
    )
    assert all(part in shown for part in ("Be brief.", "count:", "loop.count", "city:"))
    assert "bad:" not in shown and "Exception" not in shown
    assert (counted, json.loads(city)) == ("Be brief.\n12 you\n", {"city": "Oxby"})


def test_tools(commands, provider):
    port = free_port()
    set_tool = ["tg-set-tool", "--description", "Looks it up."]
    mcp = [f"--tool-url=http://127.0.0.1:{port}/mcp", "--auth-token=sesame"]
    with process(*MCP_COMMAND, str(port)):
        printed = commands(
            ["tg-set-mcp-tool", "--id=gauge", "--remote-name=about.me", *mcp],
            [*set_tool, "--id=a", "--name=About me", "--type=mcp-tool", "--mcp-tool=gauge"],
            [*set_tool, "--id=b", "--name=ask", "--type=text-completion", "--group", "default"],
            [*set_tool, "--id=c", "--name=gone", "--type=knowledge-query", "--collection=c"],
            ["tg-delete-tool", "--id=c"],
            ["tg-show-tools"],
            ["tg-show-mcp-tools"],
            [*set_tool, "--id=d", "--name=rows", "--type=structured-query"],
        )
        *_, tools, servers, refused = printed
        assert "Exception" not in "".join(printed[:-1]) and "is not served" in refused
        assert "About me" in tools and "gone" not in tools and "Yes (configured)" in servers

        soon(lambda: listens(port), 60)
        provider.play(in_turn(act("About_me"), act("ask", question="Who?"), "Nobody", "All done"))
        (run,) = commands(["tg-invoke-agent", "-v", "-q", "Who?"], services=("agent",))
    assert "Bearer sesame" in provider.calls[-1].prompt
    assert "Nobody" in run and run.strip().endswith("All done")


def test_flows(official, commands, config, provider):
    start = ["tg-start-flow", "-n", "document-rag+graph-rag", "-d", "The big one", "-i"]
    started, refused = commands(
        [*start, "big", "--param", "llm-model=big-1", "--param", "temperature=0.5"],
        [*start, "bad", "--param", "model=other"],
    )
    assert not started and "unknown model 'other'" in refused

    kinds = {"1.7": "tg-show-flow-classes", "2.11": "tg-show-flow-blueprints"}[official.line]
    shown, blueprints, answered, stopped, gone = commands(
        ["tg-show-flows"],
        [kinds],
        ["tg-invoke-llm", "-f", "big", "", "Hi"],
        ["tg-stop-flow", "-i", "big"],
        ["tg-invoke-llm", "-f", "big", "", "Hi"],
    )
    assert all(part in shown for part in ("default", "The big one", "llm-model: big-1"))
    assert "everything" in blueprints and "Exception" not in shown + blueprints + stopped
    assert (answered, "unknown flow" in gone) == ("Hello, world\n", True)
    assert (provider.calls[0].body["model"], provider.calls[0].body["temperature"]) == (
        "big-1",
        0.5,
    )

    code = """
    async def run(flows):
        await flows.start("everything", "calm", "Calm", {"temperature": 0})
        return await flows.list(), (await flows.get("calm"))["parameters"]

    out["flows"] = asyncio.run(run(api.async_flow()))
    out["config"] = list(api.config().all()[0]["flow"])
    """
    with Server(config, "prompt") as server:
        assert official.python(server.url, code) == {
            "flows": [["default", "calm"], {"temperature": 0}],
            "config": ["default", "calm"],
        }


def random_template(choose, depth=0):
    def value():
        names = [*VARIABLES, "absent", "x", "x.s", "loop.count", "row.k", "xs.1", "'a'", "0", "[1]"]
        text = choose([*names, "name.split()", "row.get('s')", "row.values()|join"])
        for _ in range(choose([0, 0, 1, 2])):
            name = choose(sorted(FILTERS.keys() - {"reversed", "repr", "pprint"}))
            text += f"|{name}{choose(['', '', '(1)', '(5)', '''('a')'''])}"
        return text

    def test():
        sign = choose(["==", "!=", "<", ">=", "in", "not in", "and", "or"])
        return choose(["", "not "]) + choose([value(), f"{value()} {sign} {value()}"])

    def body():
        return random_template(choose, depth + 1)

    forms = [
        lambda: " a\n",
        lambda: f"{{{{ {value()} }}}}",
        lambda: f"{{$ {value()} || {value()} $}}",
        lambda: f"{{{{ {value()} ?? {value()} :: {value()} }}}}",
        lambda: f"{{% if {test()} %}}{body()}{{% elif {test()} %}}b{{% else %}}c{{% endif %}}",
        lambda: f"{{% for x in {value()} %}}{body()}{{% empty %}}e{{% endfor %}}",
        lambda: f"{{% with x = {value()} %}}{{% trim %}}{body()}{{% endtrim %}}{{% endwith %}}",
    ]
    return choose(forms[:4] if depth > 1 else forms)()


async def test_templates_render_as_the_real_ibis_renders_them(official, tmp_path):
    choose = random.Random(official.line).choice
    sources = [source for source, _ in CASES] + [random_template(choose) for _ in range(5000)]
    (file := tmp_path / "cases.json").write_text(json.dumps([sources, VARIABLES]))
    code = f"""
    import ibis
    sources, variables = json.load(open({str(file)!r}))
    for source in sources:
        with contextlib.suppress(ibis.errors.TemplateError):
            out[source] = ibis.Template(source).render(variables)
    """
    real = official.python("http://127.0.0.1", code)
    assert [real[source] for source, _ in CASES] == [text for _, text in CASES]
    assert len(real) > 1000
    for source, text in real.items():
        assert await IbisPart("t", source).render(VARIABLES) == text, source


def test_a_workspace_moves_in_one_file(official, server, tmp_path):
    if official.line == "1.7":
        pytest.skip("1.7 has no workspaces")
    (tmp_path / "wend.txt").write_text("The Wend rises on Harter Fell.")
    out = official.python(
        server.url,
        f"""
        os.chdir({str(tmp_path)!r})
        command("tg-set-prompt", "--system", "Be brief.")
        command("tg-set-prompt", "--id", "greet", "--prompt", "Greet the reader.")
        command("tg-add-library-document", "-k", "text/plain", "--id", "urn:w", "wend.txt")
        command("tg-export-workspace", "-o", "all.tgx")
        command("tg-import-workspace", "-w", "new", "-i", "all.tgx", "--process")
        out["prompts"] = command("tg-show-prompts", "-w", "new")
        out["collections"] = command("tg-list-collections", "-w", "new")
        """,
    )
    assert "Be brief." in out["prompts"]
    assert "Greet the reader." in out["prompts"]
    assert "default" in out["collections"]
