import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

# Makes the terminal the program's own, so that Ctrl-C is a signal, and undoes an ignored SIGINT.
_LOGIN = (
    "import os, signal, sys; os.login_tty(0); signal.signal(signal.SIGINT, signal.SIG_DFL);"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)


class Screen:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.unread = descriptor, process, b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def until(self, text):
        """What was shown up to this text."""
        deadline = time.monotonic() + 20
        while text.encode() not in self.unread:
            left = max(0, deadline - time.monotonic())
            assert select.select([self.descriptor], [], [], left)[0], (text, self.unread)
            self.unread += os.read(self.descriptor, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()


@contextmanager
def on_a_terminal(*command, **variables):
    descriptor, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-Sc", _LOGIN, *command],
        stdin=terminal,
        env=os.environ | {"TERM": "xterm", "INPUTRC": os.devnull} | variables,
    ) as process:
        os.close(terminal)
        try:
            yield Screen(descriptor, process)
        finally:
            process.send_signal(signal.SIGKILL)
            os.close(descriptor)
