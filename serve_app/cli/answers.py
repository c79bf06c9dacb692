"""`headwater llm`, `prompt`, `ask` and `agent`."""

from argparse import Namespace
from functools import partial

from serve_app.cli import stdin
from serve_app.cli.display import show
from serve_app.cli.terminal import InputError, Terminal
from serve_app.client import Client
from serve_app.client.calls import GraphOptions, ModelOptions
from serve_app.events import AgentStep


def client_of(args: Namespace) -> Client:
    return Client(args.url, workspace=args.workspace, flow=args.flow, user=args.user)


def llm(args: Namespace, terminal: Terminal) -> int:
    client = client_of(args)
    system, given = _system_and_prompt(args)
    text, reads = _text(args, given, "prompt"), not args.no_stdin
    if reads and system == stdin.NAME:
        system = stdin.text_or_input(system, "system text")
    elif reads and stdin.is_waiting():
        text = f"{stdin.read_text()}\n\n{text}"
    show(client.llm(text, system=system, **model_options(args)), args, terminal)
    if reads and stdin.is_waiting():
        raise InputError(
            "the piped input came too late, so this answer ignores it; "
            "to wait for it, run `headwater llm INSTRUCTION -`"
        )
    return 0


def prompt(args: Namespace, terminal: Terminal) -> int:
    client = client_of(args)
    show(client.prompt(args.id, _variables(args), **model_options(args)), args, terminal)
    return 0


def ask(args: Namespace, terminal: Terminal) -> int:
    client = client_of(args)
    limits: GraphOptions = {
        "entity_limit": args.entity_limit,
        "triple_limit": args.triple_limit,
        "max_subgraph_size": args.max_subgraph_size,
        "max_path_length": args.max_path_length,
    }
    if not args.graph and any(limit is not None for limit in limits.values()):
        raise InputError("the limits on entities, triples and paths need --graph")
    stream = (partial(client.graph_rag, **limits) if args.graph else client.document_rag)(
        _text(args, args.question, "question"),
        collection=args.collection,
        doc_limit=args.doc_limit,
        **model_options(args),
    )
    show(stream, args, terminal)
    return 0


def agent(args: Namespace, terminal: Terminal) -> int:
    stream = client_of(args).agent(
        _text(args, args.question, "question"),
        collection=args.collection,
        group=args.group,
        state=args.state,
        **model_options(args),
    )
    show((e for e in stream if not (args.quiet and isinstance(e, AgentStep))), args, terminal)
    return 0


def _text(args: Namespace, given: str | None, what: str) -> str:
    return (given or "") if args.no_stdin else stdin.text_or_input(given, what)


def model_options(args: Namespace) -> ModelOptions:
    return {"model": args.model, "temperature": args.temperature, "max_tokens": args.max_tokens}


def _system_and_prompt(args: Namespace) -> tuple[str | None, str | None]:
    match args.texts:
        case []:
            return args.system, None
        case [text]:
            return args.system, text
        case [system, text] if args.system is None:
            return system, text
    raise InputError("too many arguments: put the prompt in quotes, and give one system text")


def _variables(args: Namespace) -> dict[str, str]:
    variables = {}
    for pair in args.variables:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise InputError(f"{pair!r} is not NAME=VALUE")
        if name in variables:
            raise InputError(f"the variable {name!r} is given twice")
        variables[name] = value
    piped = [name for name, value in variables.items() if value == stdin.NAME]
    if piped and not args.no_stdin:
        variables |= dict.fromkeys(piped, stdin.read_text())
    return variables
