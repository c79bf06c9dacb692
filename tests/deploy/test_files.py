"""The cluster files against Ray's schemas, Headwater's config and each other. No Ray starts."""

import ipaddress
import json
import os
import subprocess
import tomllib
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
import yaml

from serve_app.config import Config
from serve_app.launch.cluster import NODE_ENVIRONMENT
from tests.deploy.files import AWS, OWN_HOSTS, RAY_SERVICE, pod_specs, read, serve_configs


@pytest.mark.parametrize("path", [AWS, OWN_HOSTS])
def test_the_launchers_files_pass_rays_schema(path):
    from ray.autoscaler._private.util import prepare_config, validate_config

    prepared = prepare_config(read(path))
    validate_config(prepared)
    assert prepared["auth_mode"] == "token"
    # Ray fills in commands that open its dashboard, and install a nightly build.
    for key in ("setup_commands", "head_start_ray_commands", "worker_start_ray_commands"):
        assert "configs/ray-up/node" in prepared[key][-1]
    assert "0.0.0.0" not in json.dumps(prepared)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(prepared | {"max_wrokers": 1})


def test_aws_would_take_the_instances_and_the_security_group():
    from botocore.session import Session
    from botocore.validate import validate_parameters

    ec2, cluster = Session().get_service_model("ec2"), read(AWS)
    for node in cluster["available_node_types"].values():
        request = node["node_config"] | {"MinCount": 1, "MaxCount": 1}
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)
        assert "ubuntu-24.04" in request["ImageId"]
        assert request["InstanceType"] in ec2.shape_for("InstanceType").enum
    [rule] = cluster["provider"]["security_group"]["IpPermissions"]
    validate_parameters(rule, ec2.shape_for("IpPermission"))
    assert rule["FromPort"] == rule["ToPort"] == Config().port
    assert all(ipaddress.ip_network(each["CidrIp"]).is_private for each in rule["IpRanges"])


@pytest.mark.parametrize("name", serve_configs())
def test_the_serve_configs_are_valid(name):
    from ray.serve.schema import ServeDeploySchema

    [application] = ServeDeploySchema.model_validate(
        yaml.safe_load(serve_configs()[name])
    ).applications
    assert Config.checked(application.args).port == Config().port
    assert not application.runtime_env


def test_every_pod_has_rays_environment_and_its_secrets_by_reference():
    cluster = read(RAY_SERVICE)["spec"]["rayClusterConfig"]
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    by_the_operator = {"RAY_AUTH_MODE": cluster["authOptions"]["mode"]}
    for pod in pod_specs():
        [ray] = pod["containers"]
        assert {v["name"]: v["value"] for v in ray["env"]} | by_the_operator == NODE_ENVIRONMENT
        assert ray["envFrom"] == [{"secretRef": {"name": "headwater"}}]


@pytest.mark.parametrize(
    "secrets",
    [
        "A_KEY=a$b `c` d==\nB_KEY=b\n",
        "\ufeffA_KEY=a$b `c` d==\r\n\r\n# a note\r\nB_KEY=b",
        "export A_KEY='a$b `c` d=='\n  B_KEY = \"b\" \nRAY_AUTH_MODE=disabled\n",
    ],
)
def test_a_node_starts_ray_with_its_environment_and_the_secrets_as_typed(tmp_path, secrets):
    (tmp_path / ".headwater").mkdir()
    (tmp_path / ".headwater/secrets.env").write_text(secrets)
    env = {"HOME": tmp_path, "PATH": os.defpath}
    said = subprocess.check_output(["configs/ray-up/node", "run", "env"], env=env, text=True)
    given = dict(line.split("=", 1) for line in said.splitlines())
    assert {name: given[name] for name in given if name.startswith("RAY_")} == NODE_ENVIRONMENT
    assert (given["A_KEY"], given["B_KEY"]) == ("a$b `c` d==", "b")


def test_the_image_gets_what_the_package_is_built_from():
    project = tomllib.loads(Path("pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]}
    assert {f"!{path}" for path in needed} <= set(Path(".dockerignore").read_text().split())
