from serve_app.gateway.routing import Endpoint


def routes() -> list[Endpoint]:
    return []
