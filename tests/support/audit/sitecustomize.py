"""On PYTHONPATH, records each address that any Python process of a server looks up or calls."""

import os
import sys


def record(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname") and args[0]:
        host = args[0]
    else:
        return
    with open(os.environ["CONTACTS_FILE"], "a") as contacts:  # noqa: PTH123
        print(host, file=contacts)


sys.addaudithook(record)
