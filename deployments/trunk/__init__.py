"""The transport between replicas.

The first streaming Serve call from a caller to a replica is the *carrier*: it yields the events of
all that caller's streams there, in batches. Later calls *ride* on it and yield only their ticket.
A Serve call has no way back, so the caller posts its notes over a connection of its own: what
it has read, or that it has left. That also reaches a replica that is draining.

A Serve call costs more than a short answer does. So where the number of replicas is fixed, a ticket
is good for a moment, and further requests travel as notes. Serve still says which replicas take
requests, and the carrier keeps one that is leaving alive until its streams have ended.

A service that would only pass another's events on *hands over*: its reader makes that call itself.

When a replica is lost, a request of which nothing was read goes to another. The rest fail.
"""

from deployments.trunk.receiving import Link
from deployments.trunk.sending import Sender, handing_over

__all__ = ["Link", "Sender", "handing_over"]
