"""TrustGraph's services for documents and graphs, backed by Headwater's own store.

Each table is keyed by the kind in the path. A new service is for admins until `roles` lists it.
"""

from serve_app.trustgraph.knowledge import collections, cores, importing, librarian, loads, queries
from serve_app.trustgraph.knowledge.calling import by_operation, replying
from serve_app.trustgraph.operations import Operation, SocketImport

GLOBAL_SERVICES: dict[str, Operation] = {
    "librarian": by_operation(librarian.OPERATIONS),
    "collection-management": by_operation(collections.OPERATIONS),
    "knowledge": by_operation(cores.OPERATIONS),
}
FLOW_SERVICES: dict[str, Operation] = {
    "embeddings": replying(queries.embeddings),
    "triples": queries.triples,
    "graph-embeddings": replying(queries.graph_embeddings),
    "document-embeddings": replying(queries.document_embeddings),
    "text-load": replying(loads.text),
    "document-load": replying(loads.document),
}
IMPORTS: dict[str, SocketImport] = {
    "triples": importing.triples,
    "entity-contexts": importing.entity_contexts,
}
# Their REST body may hold a whole file, in base64.
TAKE_FILES = frozenset({"librarian", "knowledge", "text-load", "document-load"})
