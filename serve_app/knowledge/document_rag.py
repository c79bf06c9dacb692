"""The Document RAG service: answers from the passages that match a question."""

from contextlib import AbstractAsyncContextManager

from serve_app.config import Config
from serve_app.knowledge.answering import RagService, open_rag
from serve_app.requests import DocumentRagRequest, PromptRequest
from serve_app.service import Service


def open_service(
    config: Config, prompt: Service[PromptRequest]
) -> AbstractAsyncContextManager[RagService]:
    return open_rag(config, prompt, DocumentRagRequest, "document-prompt")
