import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

COMMIT = "1" * 40
FETCH = """
import sys
from serve_app.errors import SetupError
from serve_app.local.files import fetch
for name in sys.argv[1:]:
    try:
        print(fetch(name))
    except SetupError as error:
        print("refused:", error)
print("huggingface_hub" in sys.modules)
"""


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.command, path))
        owner, name, *rest = path.removeprefix("/api/models").strip("/").split("/")
        files = self.server.repos.get(f"{owner}/{name}")
        if files is None:
            self.reply(401, b"", {"x-error-code": "RepoNotFound"})
        elif rest[:1] == ["resolve"]:
            file = "/".join(rest[2:])
            etag = hashlib.sha1(files[file]).hexdigest()
            status = 403 if file in self.server.withheld else 200
            self.reply(status, files[file], {"x-repo-commit": COMMIT, "etag": etag})
        elif rest[:1] == ["tree"]:
            tree = [{"type": "file", "path": p, "size": len(files[p]), "oid": "0"} for p in files]
            self.reply(200, json.dumps(tree).encode(), {})
        else:
            siblings = [{"rfilename": file} for file in files]
            info = {"id": f"{owner}/{name}", "sha": COMMIT, "siblings": siblings}
            self.reply(200, json.dumps(info).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"content-length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """A mock hub. Fetches run in new processes, since its client reads the variables at import."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.home, self.repos, self.withheld, self.requests = home, {}, set(), []

    @property
    def downloads(self):
        files = [path for verb, path in self.requests if verb == "GET" and "/resolve/" in path]
        return sorted(path.split("/", 5)[5] for path in files)

    def start_fetch(self, *names):
        variables = {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "HOME": str(self.home),
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
        }
        command = [sys.executable, "-c", FETCH, *names]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    def fetch(self, *names):
        """A line for each name, and then whether the hub's client was imported."""
        process = self.start_fetch(*names)
        lines = process.communicate()[0].splitlines()
        assert (process.returncode, len(lines)) == (0, len(names) + 1)
        return lines


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
