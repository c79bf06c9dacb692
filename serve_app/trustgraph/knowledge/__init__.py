"""TrustGraph's services for documents and graphs, backed by Headwater's own store."""

from serve_app.config import Config
from serve_app.trustgraph.operations import Operations


def operations(config: Config) -> Operations:
    return Operations()
