"""Deploys the application on the Ray that this process is connected to."""

import logging
from unittest.mock import patch

import ray
from ray import serve
from ray.job_config import JobConfig

from deployments.app import APP_NAME, application
from serve_app.config import Config


def connect(address: str, **options: object) -> None:
    ray.init(
        address=address,
        logging_level=logging.ERROR,
        # Or replicas would import from whatever folder the user is in, ahead of all else.
        job_config=JobConfig(_client_job=True),
        **options,  # type: ignore[arg-type]
    )


def deploy(config: Config) -> None:
    """Blocks until it runs. A Serve that was started before keeps its own settings."""
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    bound = application(config)
    serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
    try:
        with patch("ray.serve._private.client.CLIENT_POLLING_INTERVAL_S", 0.1):  # from a second
            # With no route, the proxy of a Serve that has one does not expose the gateway.
            serve.run(bound, name=APP_NAME, route_prefix=None)
    except RuntimeError as error:
        # Serve's own message names the deployment, but not what went wrong in it.
        status = serve.status().applications.get(APP_NAME)
        deployments = status.deployments.values() if status else ()
        causes = (each.message for each in deployments if each.status == "DEPLOY_FAILED")
        raise RuntimeError(next(causes, str(error))) from error


def last_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[-1]
