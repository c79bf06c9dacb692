"""SeaweedFS as S3, and a stand-in for the cloud's metadata service that notes who asks."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.servers import free_port

WEED = Path(sys.prefix, "integration/seaweedfs/bin/weed")
KEY, SECRET, BUCKET = "headwater", "not-a-real-secret", "headwater"


@contextmanager
def metadata_service():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_PUT = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@contextmanager
def seaweedfs(folder):
    if not WEED.exists():
        pytest.skip("run tests/cluster/install/seaweedfs first")
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    command = [WEED, "server", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=."]
    command += ["-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=32", *(f"-{name}={port}" for name, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=endpoint,
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 1}),
    )
    with (folder / "log").open("w") as log, metadata_service() as (metadata, asked):
        weed = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            _make_bucket(client, folder / "log")
            variables = {
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata,
                "AWS_METADATA_ENDPOINT": metadata,
            }
            yield SimpleNamespace(client=client, variables=variables, metadata_asked=asked)
        finally:
            weed.kill()
            weed.wait()


def _make_bucket(client, log):
    deadline = time.monotonic() + 90
    while True:
        try:
            return client.create_bucket(Bucket=BUCKET)
        except (BotoCoreError, ClientError):
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
