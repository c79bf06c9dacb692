import os
import subprocess
from unittest.mock import patch

import pytest

from tests.access.support import As
from tests.cluster.s3 import BUCKET, seaweedfs
from tests.support.up import HEADWATER

pytestmark = pytest.mark.cluster


async def test_keys_in_a_bucket_admit_and_are_revoked(start, tmp_path):
    data = f"s3://{BUCKET}/data"

    def keys(*argv):
        return subprocess.check_output([HEADWATER, "keys", *argv, "--data", data], text=True)

    with seaweedfs(tmp_path) as s3, patch.dict(os.environ, s3.variables):
        server = start(data=data)
        assert (await As(server, None).get("models")).status == 200
        caller = As(server, keys("create", "a").strip())
        assert (await caller.get("models")).status == 200
        assert (await As(server, None).get("models")).status == 401
        keys("revoke", "a")
        assert (await caller.get("models")).status == 401
        assert not s3.metadata_asked
