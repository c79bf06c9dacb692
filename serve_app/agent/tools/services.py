"""Headwater's own services as tools."""

from dataclasses import dataclass
from typing import Any

from serve_app.agent.settings import Argument, CompletionTool, PromptTool, ServiceTool
from serve_app.agent.tools.tool import Tool, ToolContext, parameters_of
from serve_app.config import Config
from serve_app.requests import DocumentRagRequest, GraphRagRequest, PromptRequest
from serve_app.service import Service, Stream

_QUESTION = [Argument(name="question", description="A full question")]
_DESCRIPTIONS = {
    "document-query": "Answers a question from the user's documents.",
    "knowledge-query": "Answers a question that links facts from several of the user's documents.",
    "text-completion": "Answers a question from general knowledge.",
}


@dataclass(frozen=True)
class ServiceTools:
    config: Config
    prompt: Service[PromptRequest]
    document_rag: Service[DocumentRagRequest]
    graph_rag: Service[GraphRagRequest]

    def build(self, settings: ServiceTool) -> Tool:
        def run(arguments: dict[str, Any], context: ToolContext) -> Stream:
            if isinstance(settings, PromptTool | CompletionTool):
                template = settings.template if isinstance(settings, PromptTool) else "question"
                fields = {"id": template, "variables": arguments}
                fields |= self._model("prompt", settings, context)
                return self.prompt(PromptRequest.checked(fields), context.caller)
            collection = settings.collection or context.collection
            fields = {"query": arguments["question"], "collection": collection}
            if settings.type == "knowledge-query":
                fields |= self._model("graph-rag", settings, context)
                return self.graph_rag(GraphRagRequest.checked(fields), context.caller)
            fields |= self._model("document-rag", settings, context)
            return self.document_rag(DocumentRagRequest.checked(fields), context.caller)

        parameters = parameters_of(
            settings.arguments if isinstance(settings, PromptTool) else _QUESTION
        )
        return Tool(settings, settings.name, _DESCRIPTIONS.get(settings.type, ""), parameters, run)

    def _model(self, service: str, settings: ServiceTool, context: ToolContext) -> dict[str, Any]:
        """The tool's own model, else the caller's choice, else the service's, else the agent's."""
        preferred = self.config.service_models
        chosen = None if context.model == preferred.get("agent") else context.model
        model = settings.model or chosen or preferred.get(service) or context.model
        return {"model": model, "temperature": context.temperature}
