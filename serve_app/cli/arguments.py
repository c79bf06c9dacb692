"""The commands and their flags. Each names its handler as `module:function`, imported when run."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from serve_app.cli.key_flags import add_key_flags


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation in someone's script would break when a flag is added.
        super().__init__(allow_abbrev=False, **settings)

    def parse_freely(self, argv: Sequence[str] | None) -> Namespace:
        """Lets flags stand between the other arguments. That way of parsing mishandles `--`."""
        argv = sys.argv[1:] if argv is None else argv
        return self.parse_args(argv) if "--" in argv else self.parse_intermixed_args(argv)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"headwater: {' '.join(message.split())}; see `{self.prog} --help`\n")


def parse(argv: Sequence[str]) -> Namespace:
    parser, commands = build()
    if argv and argv[0] in commands:
        return commands[argv[0]].parse_freely(argv[1:])
    return parser.parse_args(argv or ["--help"])


def build() -> tuple[Parser, dict[str, Parser]]:
    """The parser, and that of each command."""
    parser = Parser(
        prog="headwater",
        description="Stream answers from language models, prompt templates, documents and agents.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (summary, handler, add_arguments) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        command.set_defaults(handler=handler)
        add_arguments(command)
    return parser, commands.choices


def _up(command: Parser) -> None:
    add = command.add_argument
    add("--config", metavar="FILE", help="a YAML file of settings")
    add("--host", help="the address to listen on (127.0.0.1); any other needs a token or a key")
    add("--port", type=int, help="the port to listen on (8088)")
    add("--data", metavar="DIR_OR_URI", help="where documents and templates are kept")
    add("--model", metavar="PROVIDER:NAME", help="the default model, such as openai:gpt-4.1")
    add("--pulsar", metavar="URL", help="also serve TrustGraph's topics on this Pulsar broker")
    add("--address", metavar="ADDRESS", help="deploy to this running Ray cluster")
    add("--demo", action="store_true", help="load Headwater's own docs and answer one question")


def _ingest(command: Parser) -> None:
    command.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, or - (stdin)")
    command.add_argument("--name", help="the file name and id of what is on stdin")
    command.add_argument(
        "--graph",
        choices=["fast", "llm"],
        default="fast",
        help="fast (the default) calls no model; llm also has the model extract triples",
    )
    _collection(command)
    _server(command)


def _docs(command: Parser) -> None:
    command.usage = (
        "%(prog)s [options] [list | collections | delete ID... | delete-collection NAME...]"
    )
    actions = ["list", "collections", "delete", "delete-collection"]
    command.add_argument("action", nargs="?", choices=actions, default="list", help="(list)")
    command.add_argument(
        "names", nargs="*", default=[], metavar="ID", help="an id, or a file's path"
    )
    _collection(command)
    _server(command)


def _search(command: Parser) -> None:
    add = command.add_argument
    _question(command)
    _graph(command)
    add("-n", "--limit", type=int, default=5, metavar="N", help="the most passages (5)")
    add("--json", action="store_true", help="print each passage as a line of JSON")
    _collection(command)
    _server(command)


def _agent(command: Parser) -> None:
    add = command.add_argument
    _question(command)
    add("-g", "--group", action="append", help="offer the tools of this group; may be repeated")
    add("-s", "--state", help="the state to start in")
    _quiet(command)
    _collection(command)
    _answer(command)


def _ask(command: Parser) -> None:
    add = command.add_argument
    _question(command)
    _graph(command)
    add("-d", "--doc-limit", type=int, metavar="N", help="the most passages to retrieve")
    add("--entity-limit", type=int, metavar="N", help="with --graph, the entities to start from")
    add("--triple-limit", type=int, metavar="N", help="with --graph, the triples for each entity")
    add("--max-subgraph-size", type=int, metavar="N", help="with --graph, the triples in all")
    add("--max-path-length", type=int, metavar="N", help="with --graph, the links to follow")
    _collection(command)
    _answer(command)


def _llm(command: Parser) -> None:
    command.usage = "%(prog)s [options] [[SYSTEM] PROMPT]"
    add = command.add_argument
    add("texts", nargs="*", metavar="[SYSTEM] PROMPT", help="read from stdin if left out or -")
    _system(command)
    _answer(command)


def _prompt(command: Parser) -> None:
    add = command.add_argument
    add("id", metavar="ID", help="the template, such as question")
    add("variables", nargs="*", default=[], metavar="NAME=VALUE", help="NAME=- reads stdin")
    _answer(command)


def _chat(command: Parser) -> None:
    add = command.add_argument
    add("-C", "--collection", metavar="NAME", help="talk to this collection, not to the model")
    partners = command.add_mutually_exclusive_group()
    partners.add_argument("--graph", action="store_true", help="answer through the graph")
    partners.add_argument("--agent", action="store_true", help="talk to the agent")
    _system(command)
    _quiet(command)
    _model(command)
    _server(command)
    command.set_defaults(no_streaming=False)


def _usage(command: Parser) -> None:
    command.add_argument("--month", metavar="YYYY-MM", help="only this month, in UTC")
    command.add_argument("--json", action="store_true", help="print each row as a line of JSON")
    _server(command)


def _completion(command: Parser) -> None:
    command.add_argument("shell", choices=["bash", "zsh"])
    command.epilog = 'To switch it on in bash: eval "$(headwater completion bash)"'


def _system(command: Parser) -> None:
    command.add_argument("-s", "--system", metavar="TEXT", help="instructions for the model")


def _quiet(command: Parser) -> None:
    command.add_argument("--quiet", action="store_true", help="leave out the agent's steps")


def _question(command: Parser) -> None:
    command.add_argument("question", nargs="?", metavar="QUESTION", help="stdin if left out or -")


def _graph(command: Parser) -> None:
    command.add_argument("--graph", action="store_true", help="follow links between passages")


def _collection(command: Parser) -> None:
    command.add_argument(
        "-C", "--collection", default="default", metavar="NAME", help="the collection (default)"
    )


def _url(command: Parser) -> None:
    command.add_argument("-u", "--url", help="the server (HEADWATER_URL, or http://127.0.0.1:8088)")
    command.set_defaults(workspace=None, flow=None, user=None)
    command.epilog = "If the server needs a key or its token, set HEADWATER_TOKEN."


def _server(command: Parser) -> None:
    _url(command)
    command.add_argument(
        "-w", "--workspace", metavar="NAME", help="the workspace (HEADWATER_WORKSPACE, or default)"
    )


def _model(command: Parser) -> None:
    add = command.add_argument
    add("-m", "--model", metavar="NAME", help="one of the server's models")
    add("-f", "--flow", metavar="NAME", help="a stored choice of model and parameters")
    add("--temperature", type=float, metavar="T", help="0 gives the most predictable answer")
    add("--max-tokens", type=int, metavar="N", help="the longest answer, in tokens")
    add("--show-usage", action="store_true", help="print the model and token counts to stderr")


def _answer(command: Parser) -> None:
    add = command.add_argument
    _model(command)
    add("--no-streaming", action="store_true", help="print the answer only once it is whole")
    add("--no-stdin", action="store_true", help="leave stdin unread, and take - as it stands")
    add("--user", help=SUPPRESS)  # for the commands of TrustGraph 1.7
    _server(command)


COMMANDS = {
    "up": ("run the server", "up:up", _up),
    "ingest": ("store files and folders in a collection", "ingest:ingest", _ingest),
    "docs": ("list and delete documents and collections", "library:docs", _docs),
    "search": ("show the passages that a question finds", "library:search", _search),
    "ask": ("answer a question from a collection", "answers:ask", _ask),
    "llm": ("send a prompt to the model", "answers:llm", _llm),
    "prompt": ("fill in a template and send it to the model", "answers:prompt", _prompt),
    "agent": ("have the agent answer a question with its tools", "answers:agent", _agent),
    "chat": ("talk with the model, a collection or the agent", "chat:chat", _chat),
    "status": ("show the services, their replicas and their load", "status:status", _url),
    "keys": ("create, list and revoke API keys", "keys:keys", add_key_flags),
    "usage": ("show what each key has used of each model", "usage:usage", _usage),
    "models": ("list the server's models, and try each", "models:models", _server),
    "completion": ("print a shell's completion script", "completion:completion", _completion),
}
