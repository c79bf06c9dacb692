"""The transport between replicas.

Every request is an ordinary streaming Serve call that lasts as long as its stream, so routing,
autoscaling and draining work as usual. The first call from a caller to a replica is the *carrier*:
it yields the events of all that caller's streams there, in batches, and ends with the last of
them. Later calls *ride* on it and yield only their ticket. An idle server thus has one plain
call for each stream, a busy one sends a message for many tokens, and no trunk is ever idle.

A Serve call has no way back, so the caller reports what it has read, or that it has left,
straight to the replica's actor. That also reaches a replica that is draining.

When a replica is lost, a request of which nothing was read goes to another. The rest fail.
"""

from deployments.trunk.receiving import Link
from deployments.trunk.sending import Sender

__all__ = ["Link", "Sender"]
