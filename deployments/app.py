"""Builds the Serve application from one validated config."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ray import serve

from deployments import bridge
from deployments.gateway import GatewayReplica
from deployments.placement import check_data_is_shared, options_for
from deployments.replicas import DRAIN_SECONDS, LibraryReplica, ServiceReplica
from serve_app.config import Config, load_config
from serve_app.gateway.access import Access
from serve_app.wiring import BLUEPRINTS

APP_NAME = "headwater"

_OPTIONS: dict[str, Any] = {
    # A replica mostly waits on sockets, so it takes many requests.
    "max_ongoing_requests": 100_000,
    "health_check_period_s": 2,
    "graceful_shutdown_timeout_s": DRAIN_SECONDS,
    "logging_config": {"log_level": "WARNING", "enable_access_log": False},
}


def build(args: Mapping[str, Any]) -> serve.Application:
    """`args` are the keys of a config file; `config` may name such a file to start from."""
    settings = dict(args)
    config = load_config(settings.pop("config", None), **settings)
    return application(config)


def application(config: Config) -> serve.Application:
    Access(config)  # refuses a server that is open to the network
    services = bind_services(config)
    services |= bridge.attach(config, services, partial(_deployment, config))
    gateway = _deployment(config, serve.ingress()(GatewayReplica), "gateway")
    bound: serve.Application = gateway.bind(config, services)
    return bound


def bind_services(config: Config) -> dict[str, serve.Application]:
    """Each service by its name, bound to those that it calls."""
    check_data_is_shared(config)
    services: dict[str, serve.Application] = {}
    for name, blueprint in BLUEPRINTS.items():
        deployment = _deployment(
            config, LibraryReplica if name == "library" else ServiceReplica, name
        )
        services[name] = deployment.bind(name, config, {c: services[c] for c in blueprint.needs})
    return services


def _deployment(config: Config, replica: type, name: str) -> serve.Deployment:
    return serve.deployment(replica, name=name, **_OPTIONS, **options_for(name, config))
