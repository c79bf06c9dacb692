"""TrustGraph's five `tg-invoke-*` commands, each put as a `headwater` command line."""

import os
from argparse import SUPPRESS, Namespace
from collections.abc import Sequence

from serve_app.cli import main
from serve_app.cli.arguments import Parser

Arguments = Sequence[str] | None


def invoke_llm(argv: Arguments = None) -> int:
    command = _command("llm")
    command.add_argument("system", help="instructions for the model")
    command.add_argument("prompt")
    args = command.parse_freely(argv)
    return _run(args, ["llm"], args.system, args.prompt)


def invoke_prompt(argv: Arguments = None) -> int:
    command = _command("prompt")
    command.add_argument("id", metavar="template-id", help="the template, such as question")
    command.add_argument("variables", nargs="*", default=[], metavar="variable=value")
    args = command.parse_freely(argv)
    return _run(args, ["prompt"], args.id, *args.variables)


def invoke_graph_rag(argv: Arguments = None) -> int:
    command = _asking("graph-rag", "--edge-limit", "--edge-score-limit", "--max-reranker-input")
    add = command.add_argument
    add("-e", "--entity-limit", type=int, help="the most entities to start from (50)")
    add("--triple-limit", type=int, help="the most triples for each entity (30)")
    add("-s", "--max-subgraph-size", type=int, help="the most triples in all (150)")
    add("-p", "--max-path-length", type=int, help="the most links to follow (2)")
    args = command.parse_freely(argv)
    limits = _flags(args, "entity_limit", "triple_limit", "max_subgraph_size", "max_path_length")
    return _run(args, ["ask", "--graph", *limits], args.question)


def invoke_document_rag(argv: Arguments = None) -> int:
    command = _asking("document-rag", "--fetch-limit")
    command.add_argument("-d", "--doc-limit", type=int, default=10, help="the most passages (10)")
    args = command.parse_freely(argv)
    return _run(args, ["ask", *_flags(args, "doc_limit")], args.question)


def invoke_agent(argv: Arguments = None) -> int:
    command = _asking("agent")
    add = command.add_argument
    add("-s", "--state", help="the state to start in")
    add("-g", "--group", nargs="+", default=[], help="offer the tools of these groups")
    add("-v", "--verbose", action="store_false", dest="quiet", help="show the steps, on stderr")
    add("-p", "--pattern", choices=["react"], help="the one pattern that is served")
    add("-l", "--plan", help=SUPPRESS)  # TrustGraph's command sends it nowhere either
    args = command.parse_freely(argv)
    groups = [f"--group={group}" for group in args.group]
    return _run(args, ["agent", *groups, *_flags(args, "state", "quiet")], args.question)


def _command(name: str) -> Parser:
    command = Parser(prog=f"tg-invoke-{name}")
    add = command.add_argument
    for flag in ("url", "token", "workspace"):
        variable = f"TRUSTGRAPH_{flag.upper()}"
        add(f"-{flag[0]}", f"--{flag}", default=os.environ.get(variable), help=f"({variable})")
    add("-f", "--flow-id", dest="flow", help="the flow (default)")
    add("--no-streaming", action="store_true", help="print the answer only once it is whole")
    add("--show-usage", action="store_true", help="print the model and token counts to stderr")
    return command


def _asking(name: str, *tuning: str) -> Parser:
    """`tuning` flags are for steps that Headwater lacks, so they are taken and ignored."""
    command = _command(name)
    add = command.add_argument
    add("-q", "--question", required=True)
    add("-C", "--collection", help="the collection (default)")
    add("-U", "--user", help="the collection's owner, as in TrustGraph 1.7")
    add("-x", "--explainable", "--debug", action="store_true", help=SUPPRESS)
    for flag in tuning:
        add(flag, type=int, help=SUPPRESS)
    return command


def _flags(args: Namespace, *names: str) -> list[str]:
    """As for TrustGraph, a limit of 0 is the default."""
    given = {name.replace("_", "-"): getattr(args, name, None) for name in names}
    return [f"--{k}" if v is True else f"--{k}={v}" for k, v in given.items() if v]


def _run(args: Namespace, command: list[str], *texts: str) -> int:
    if args.token:
        os.environ["HEADWATER_TOKEN"] = args.token
    shared = ("url", "workspace", "user", "flow", "collection", "no_streaming", "show_usage")
    return main([*command, *_flags(args, *shared), "--no-stdin", "--", *texts])
