"""`headwater chat`."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from io import TextIOWrapper

from serve_app.cli.answers import client_of, model_options
from serve_app.cli.display import show
from serve_app.cli.terminal import InputError, Terminal
from serve_app.client import Stream
from serve_app.errors import HeadwaterError
from serve_app.events import AgentStep, Event, Text

_HELP = "Ctrl-C stops an answer. /new starts afresh, /exit or Ctrl-D leaves, \\ continues a line."


class Conversation:
    def __init__(self, args: Namespace, terminal: Terminal) -> None:
        self.turns: list[dict[str, str]] = []
        self._args, self._terminal = args, terminal
        self._client = client_of(args)
        self._collection = args.collection or "default"

    @property
    def partner(self) -> str:
        if self._args.agent:
            return "the agent"
        return f"the collection {self._collection}" if _retrieves(self._args) else "the model"

    def answer(self, question: str) -> None:
        """Remembers as much of the answer as was shown. A question that got none is forgotten."""
        pieces: list[str] = []
        try:
            with closing(iter(self._ask(question))) as events:
                show(self._noted(events, pieces), self._args, self._terminal)
        finally:
            if pieces:
                self.turns += [_turn("user", question), _turn("assistant", "".join(pieces))]

    def _ask(self, question: str) -> Stream:
        args, client, options = self._args, self._client, model_options(self._args)
        if args.agent or _retrieves(args):
            rag = client.graph_rag if args.graph else client.document_rag
            ask = client.agent if args.agent else rag
            return ask(question, collection=self._collection, messages=self.turns, **options)
        messages = [*self.turns, _turn("user", question)]
        return client.llm(messages=messages, system=args.system, **options)

    def _noted(self, events: Iterable[Event], pieces: list[str]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Text):
                pieces.append(event.text)
            if not (self._args.quiet and isinstance(event, AgentStep)):
                yield event


def chat(args: Namespace, terminal: Terminal) -> int:
    if args.system and (args.agent or _retrieves(args)):
        raise InputError("--system is for a chat with the model; the others have their templates")
    if not isinstance(sys.stdin, TextIOWrapper):
        raise InputError("a chat needs stdin")
    sys.stdin.reconfigure(errors="replace")
    conversation = Conversation(args, terminal)
    # A script's next line may depend on this answer, so there a failure or Ctrl-C ends the chat.
    is_live = sys.stdin.isatty()
    if is_live:
        _edit_lines()
        terminal.note(f"Chatting with {conversation.partner}.")
        terminal.note(_HELP)
    while True:
        try:
            if not _take_turn(conversation, terminal, is_live):
                return 0
        except KeyboardInterrupt:
            if not is_live:
                raise
        except HeadwaterError as error:
            if not is_live:
                raise
            terminal.failure(error)
            if conversation.turns and error.code in ("invalid-request", "too-large"):
                terminal.note("If the conversation is too long for the model, type /new.")
        terminal.end_lines()


def _take_turn(conversation: Conversation, terminal: Terminal, is_live: bool) -> bool:
    """Whether the chat goes on."""
    if is_live:
        terminal.note("")
    try:
        text = _read(prompts=is_live and sys.stdout.isatty())
    except EOFError:
        if is_live:
            terminal.note("")
        return False
    match text.strip():
        case "/exit" | "/quit":
            return False
        case "/new":
            conversation.turns.clear()
            terminal.note("Started afresh.")
        case "/help":
            terminal.note(_HELP)
        case "":
            pass
        case _:
            conversation.answer(text)
    return True


def _read(prompts: bool) -> str:
    lines = [input("> " * prompts).removesuffix("\r")]
    with suppress(EOFError):
        while lines[-1].endswith("\\"):
            lines[-1] = lines[-1][:-1]
            lines.append(input(". " * prompts).removesuffix("\r"))
    return "\n".join(lines)


def _edit_lines() -> None:
    with suppress(ImportError):  # Some builds of Python lack it.
        import readline

        # Or each line of a pasted text would be a question of its own.
        readline.parse_and_bind("set enable-bracketed-paste on")


def _retrieves(args: Namespace) -> bool:
    return bool(args.graph or args.collection)


def _turn(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
