from serve_app.config import Config
from serve_app.gateway.routing import Endpoint
from serve_app.trustgraph.edge import Edge
from serve_app.wiring import Services


class McpDoor:
    def __init__(self, config: Config, services: Services, edge: Edge) -> None:
        pass

    def routes(self) -> list[Endpoint]:
        return []

    async def aclose(self) -> None:
        pass
