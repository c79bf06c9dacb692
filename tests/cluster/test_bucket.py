import os
import subprocess
import sys

import pytest

from tests.cluster.s3 import BUCKET, seaweedfs

pytestmark = pytest.mark.cluster

USE_BUCKET = """
import sys
from deployments import bucket
from serve_app.aws_variables import complete_aws_variables
complete_aws_variables(data := sys.argv[1])
bucket.check_writable(data)
import lancedb
print(lancedb.connect(data).create_table("numbers", [{"n": 1}]).count_rows())
"""


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as s3:
        yield s3


def use(data, variables):
    command = [sys.executable, "-c", USE_BUCKET, data]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_keys_and_an_endpoint_are_enough_and_no_metadata_is_asked(s3, name):
    variables = {key.replace("AWS_ENDPOINT_URL", name): v for key, v in s3.variables.items()}
    used = use(f"s3://{BUCKET}/{name}", variables)
    assert used.stdout == "1\n", used.stderr
    assert not s3.metadata_asked


def test_a_wrong_key_is_named_at_the_start(s3):
    used = use(f"s3://{BUCKET}/data", s3.variables | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert f"SetupError: cannot keep data in s3://{BUCKET}/data" in used.stderr
