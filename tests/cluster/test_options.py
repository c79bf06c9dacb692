"""What the `scaling` section asks of Serve. These need no cluster."""

import os

import pytest

from deployments.placement import options_for
from serve_app.aws_variables import complete_aws_variables
from serve_app.config import Config
from serve_app.errors import SetupError


def config_of(data="s3://bucket", **services):
    return Config.checked({"data": data, "scaling": {"services": services}})


def is_on_head(name, config):
    return "resources" in options_for(name, config)["ray_actor_options"]


@pytest.mark.parametrize(
    ("services", "cause"),
    [
        ({"lm": {}}, "scaling.services.lm"),
        ({"llm": {"replicas": 0}}, "scaling.services.llm.replicas"),
        ({"llm": {"replicas": 3, "max_replicas": 2}}, "max_replicas is less than replicas"),
        ({"llm": {"streams_per_replica": 5}}, "needs max_replicas"),
    ],
)
def test_a_bad_section_is_refused_by_name(services, cause):
    with pytest.raises(SetupError, match=cause):
        config_of(**services)


def test_only_a_local_folder_or_a_lone_gateway_is_held_to_the_head():
    assert is_on_head("prompt", config_of("/data"))
    assert is_on_head("prompt", config_of("file:///data"))
    assert is_on_head("gateway", config_of())
    assert not is_on_head("prompt", config_of())
    assert not is_on_head("gateway", config_of(gateway={"max_replicas": 2}))
    mounted = Config.checked({"data": "/mnt", "scaling": {"shared_folder": True}})
    assert not is_on_head("prompt", mounted)


def test_a_replica_with_gpus_stops_before_its_successor_starts():
    config = Config.checked({"model": "vllm-engine:some/model"})
    assert options_for("llm", config)["max_surge_percent"] == 0
    assert options_for("prompt", config)["max_surge_percent"] == 100


def test_the_metadata_service_stays_in_use_without_keys(monkeypatch):
    monkeypatch.setattr(os, "environ", {"AWS_REGION": "eu-west-1"})
    complete_aws_variables("s3://bucket")
    assert os.environ == {"AWS_REGION": "eu-west-1"}
