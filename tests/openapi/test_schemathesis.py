"""Requests made from the description, valid and not, against the real gateway and services.

For a longer run: FUZZ_EXAMPLES=300 FUZZ_SEED=2 pytest -m integration tests/openapi
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.openapi.support import OPERATIONS, TOKEN
from tests.support.provider import answer

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
# The scripted model earns a 502 where a request asks it for JSON.
SETTINGS = """
[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", "502"]
"""


@pytest.mark.integration
@pytest.mark.timeout(int(os.environ.get("FUZZ_EXAMPLES", 10)) * 30)
def test_no_request_gets_a_server_error_or_an_undescribed_reply(
    gateway, provider, tmp_path, caplog
):
    provider.play(answer("Final Answer: ", "fish", gap=0.0))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    sockets = [each["operationId"] for *_, each in OPERATIONS if "101" in each["responses"]]
    run = subprocess.run(
        [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{gateway.url}/openapi.json",
            f"--header=Authorization: Bearer {TOKEN}",
            f"--checks={','.join(CHECKS)}",
            f"--phases={os.environ.get('FUZZ_PHASES', 'examples,fuzzing')}",
            f"--max-examples={os.environ.get('FUZZ_EXAMPLES', 10)}",
            f"--seed={os.environ.get('FUZZ_SEED', 1)}",
            "--generation-database=none",
            "--request-timeout=30",
            "--suppress-health-check=all",
            "--warnings=off",
            *(f"--exclude-operation-id={name}" for name in sockets),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    # In a stream, and on TrustGraph's paths, a fault has the status 200. The log has them all.
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
