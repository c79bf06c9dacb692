"""The Python client.

`calls`, `values`, `endpoint` and `replies` know the protocol and touch no socket. `blocking` and
`asynchronous` move the bytes. The latter and `services` are slow to load, so are not imported here.
"""

from serve_app.client.blocking import Client, Stream
from serve_app.client.failures import Disconnected, Unreachable

__all__ = ["Client", "Disconnected", "Stream", "Unreachable"]
