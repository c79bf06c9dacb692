"""Builds the Serve application from one validated config."""

from collections.abc import Mapping
from typing import Any

from ray import serve

from deployments import bridge
from deployments.replicas import DRAIN_SECONDS, GatewayReplica, ServiceReplica
from serve_app.config import Config, load_config
from serve_app.gateway.access import Access
from serve_app.wiring import BLUEPRINTS

APP_NAME = "headwater"

_OPTIONS: dict[str, Any] = {
    # A replica mostly waits on sockets, so it takes many requests and reserves no CPU.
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
    services: dict[str, serve.Application] = {}
    for name, blueprint in BLUEPRINTS.items():
        deployment = _deployment(ServiceReplica, name, gpus=config.gpus if name == "llm" else 0)
        services[name] = deployment.bind(name, config, {c: services[c] for c in blueprint.calls})
    services |= bridge.attach(config, services, _deployment)
    gateway = _deployment(serve.ingress()(GatewayReplica), "gateway")
    bound: serve.Application = gateway.bind(config, services)
    return bound


def _deployment(replica: type, name: str, gpus: float = 0) -> serve.Deployment:
    resources = {"num_cpus": 0, "num_gpus": gpus}
    return serve.deployment(replica, name=name, ray_actor_options=resources, **_OPTIONS)
