from serve_app.config import Config
from serve_app.gateway.routing import Endpoint
from serve_app.trustgraph.edge import Edge
from serve_app.wiring import Services


def routes(config: Config, services: Services, edge: Edge) -> list[Endpoint]:
    return []
