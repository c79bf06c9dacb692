import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SSE = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n"
HI = SSE + b'\r\ndata: {"response": "hi", "end_of_stream": true}\n\n'


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def replying(reply, tls=None, read_body=True):
    """Something other than a healthy gateway: it sends these bytes and hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(self)
            if read_body:
                self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def vacated_url():
    with replying(b"") as server:
        return server.url
