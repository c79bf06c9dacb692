"""Runs a command, and kills its process group once it or the given parent has ended.

Usage: tether.py PARENT_PID COMMAND...

The MCP SDK starts each server in a new session, which the end of Headwater's would not reach.
"""

import os
import signal
import subprocess
import sys
import time

POLL_SECONDS = 0.2


def main(parent: str, *command: str) -> None:
    server = subprocess.Popen(command)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the group's signal is for the server
    os.close(sys.stdin.fileno())
    os.close(sys.stdout.fileno())
    while os.getppid() == int(parent) and server.poll() is None:
        time.sleep(POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
