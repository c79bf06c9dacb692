"""TrustGraph's services for documents and graphs, backed by Headwater's own store."""

from serve_app.config import Config
from serve_app.trustgraph.knowledge import collections, cores, importing, librarian, loads, queries
from serve_app.trustgraph.knowledge.calling import by_operation, replying
from serve_app.trustgraph.operations import Operations


def operations(config: Config) -> Operations:
    return Operations(
        global_services={
            "librarian": by_operation(librarian.OPERATIONS),
            "collection-management": by_operation(collections.OPERATIONS),
            "knowledge": by_operation(cores.OPERATIONS),
        },
        flow_services={
            "embeddings": replying(queries.embeddings),
            "triples": queries.triples,
            "graph-embeddings": replying(queries.graph_embeddings),
            "document-embeddings": replying(queries.document_embeddings),
            "text-load": replying(loads.text),
            "document-load": replying(loads.document),
        },
        imports={"triples": importing.triples, "entity-contexts": importing.entity_contexts},
        import_core=cores.import_core,
        take_files=frozenset({"librarian", "knowledge", "text-load", "document-load"}),
    )
