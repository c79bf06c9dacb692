from pathlib import Path

import yaml

AWS, OWN_HOSTS = "cluster.yaml", "configs/ray-up/own-hosts.yaml"
SERVE, RAY_SERVICE = "configs/serve.yaml", "configs/rayservice.yaml"


def read(path):
    return yaml.safe_load(Path(path).read_text())


def serve_configs():
    return {
        SERVE: Path(SERVE).read_text(),
        RAY_SERVICE: read(RAY_SERVICE)["spec"]["serveConfigV2"],
    }


def pod_specs():
    """The head's, and then those of the workers."""
    cluster = read(RAY_SERVICE)["spec"]["rayClusterConfig"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [group["template"]["spec"] for group in groups]
