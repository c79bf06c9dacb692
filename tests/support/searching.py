from serve_app.requests import DocumentRagRequest
from serve_app.service import collect


async def passages_for(retriever, query, collection="default", workspace="default", limit=1000):
    """What document mode finds, best first."""
    request = DocumentRagRequest(query=query, collection=collection, doc_limit=limit)
    return list((await collect(retriever.find(workspace, request))).sources.sources)
