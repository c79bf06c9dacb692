"""The role that each operation of TrustGraph's further services needs."""

from serve_app.access.identity import Role, admitted

# By service.
_ASKING = {
    "config": "get list getvalues config",
    "flow": "list-flows get-flow list-blueprints list-classes get-blueprint get-class",
    "librarian": "list-documents get-document get-document-metadata get-document-content"
    " stream-document list-processing",
    "collection-management": "list-collections",
    "knowledge": "list-kg-cores",
}
_WRITING = {
    "librarian": "add-document update-document remove-document add-processing remove-processing"
    " begin-upload upload-chunk complete-upload abort-upload get-upload-status list-uploads",
    "collection-management": "update-collection delete-collection",
    "knowledge": "put-kg-core load-kg-core delete-kg-core",
}
_MANAGING = {"config": "put delete", "flow": "start-flow stop-flow"}
_WITHOUT_OPERATIONS: dict[str, Role] = {
    "embeddings": "ask",
    "triples": "ask",
    "graph-embeddings": "ask",
    "document-embeddings": "ask",
    "text-load": "write",
    "document-load": "write",
}


def role_for(kind: str, operation: object) -> Role:
    """What nobody has listed is for admins."""
    if operation in _ASKING.get(kind, "").split():
        return "ask"
    if operation in _WRITING.get(kind, "").split():
        return "write"
    return _WITHOUT_OPERATIONS.get(kind, "admin")


def check_role(kind: str, operation: object) -> None:
    what = kind if kind in _WITHOUT_OPERATIONS else f"the operation {operation!r:.80} of {kind}"
    role = role_for(kind, operation)
    if role == "admin" and operation not in _MANAGING.get(kind, "").split():
        what += " is not served, or"
    admitted.get().require(role, what)
