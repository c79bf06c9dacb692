"""`headwater docs` and `search`."""

from argparse import Namespace
from textwrap import indent

import msgspec

from serve_app.cli import stdin
from serve_app.cli.answers import client_of
from serve_app.cli.display import counted
from serve_app.cli.files import as_text, id_of
from serve_app.cli.terminal import InputError, Terminal
from serve_app.client import Client
from serve_app.errors import HeadwaterError


def search(args: Namespace, terminal: Terminal) -> int:
    found = client_of(args).search(
        stdin.text_or_input(args.question, "question"),
        collection=args.collection,
        mode="graph" if args.graph else "document",
        limit=args.limit,
    )
    for number, source in enumerate(found, 1):
        if args.json:
            terminal.answer(f"{msgspec.json.encode(source).decode()}\n")
        else:
            terminal.answer(f"[{number}] {source.score:.2f} {source.place}\n")
            terminal.answer(f"{indent(source.text, '    ')}\n\n")
    return 0


def docs(args: Namespace, terminal: Terminal) -> int:
    client, deleting = client_of(args), args.action.startswith("delete")
    if bool(args.names) != deleting:
        raise InputError(f"{args.action} takes {'one or more names' if deleting else 'no name'}")
    if args.action == "list":
        for document in client.documents(args.collection):
            passages = counted(document["passages"], "passage")
            terminal.row(document["document_id"], document["title"], passages)
    elif args.action == "collections":
        for each in client.collections():
            sizes = counted(each["documents"], "document"), counted(each["passages"], "passage")
            terminal.row(each["name"], *sizes)
    status = 0
    for name in args.names:
        try:
            terminal.note(f"Deleted {_delete(client, args, name)}")
        except HeadwaterError as error:
            if error.code != "not-found":
                raise
            terminal.failure(error)
            status = 1
    return status


def _delete(client: Client, args: Namespace, name: str) -> str:
    if args.action == "delete-collection":
        return f"{name}, with {counted(client.delete_collection(name), 'document')}"
    try:
        client.delete_document(as_text(name), collection=args.collection)
    except HeadwaterError as error:
        if error.code != "not-found":
            raise
        # `ingest` stores a file under its absolute path.
        client.delete_document(name := id_of(name), collection=args.collection)
    return name
