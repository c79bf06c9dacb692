"""Builds the Serve application from one validated config."""

from collections.abc import Mapping
from typing import Any

from ray import serve

from deployments.replicas import DRAIN_SECONDS, GatewayReplica, ServiceReplica
from serve_app.config import Config, load_config
from serve_app.gateway.access import Access
from serve_app.wiring import BLUEPRINTS

APP_NAME = "headwater"

_OPTIONS: dict[str, Any] = {
    # A replica mostly waits on sockets. Serve's defaults are 5 requests and a whole CPU.
    "max_ongoing_requests": 100_000,
    "ray_actor_options": {"num_cpus": 0},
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
    services: dict[str, serve.Application] = {}
    for name, blueprint in BLUEPRINTS.items():
        deployment = serve.deployment(ServiceReplica, name=name, **_OPTIONS)
        services[name] = deployment.bind(name, config, {c: services[c] for c in blueprint.calls})
    gateway = serve.deployment(serve.ingress()(GatewayReplica), name="gateway", **_OPTIONS)
    bound: serve.Application = gateway.bind(config, services)
    return bound
