"""The Python client.

`calls`, `endpoint` and `replies` know the protocol and touch no socket. `blocking` moves the bytes.
"""

from serve_app.client.blocking import Client, Stream
from serve_app.client.endpoint import Unreachable

__all__ = ["Client", "Stream", "Unreachable"]
