"""Runs Ray and the application in a child process, which cannot outlive this one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from serve_app.config import Config
from serve_app.errors import SetupError
from serve_app.launch.processes import end_session
from serve_app.limits import MAX_UPLOAD_BYTES

# Ray reads these when it is imported. Tests hold the files in configs/ to them.
NODE_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or `ray start` reports that reports are off
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(2 * MAX_UPLOAD_BYTES),
    "RAY_SERVE_LOG_TO_STDERR": "1",
    "RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE": "1",
    "RAY_worker_niceness": "0",  # Ray would let every other program go before a token
}
# For the private Ray of `headwater up`.
RAY_ENVIRONMENT = NODE_ENVIRONMENT | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: stay on loopback
    "RAY_memory_monitor_refresh_ms": "0",  # other programs' memory is no reason to kill a replica
    "RAY_enable_pipe_based_agent_to_parent_health_check": "1",  # see deployments/private_ray.py
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.2",  # halves what the idle controller costs
    "OPENBLAS_NUM_THREADS": "1",  # Ray's own limit would come after numpy has been imported
    # Nothing reads Ray's own metrics and task events here, and they take CPU from the streams.
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "500",  # no longer: tokens wait while it catches up
}


@dataclass(frozen=True)
class Cluster:
    ray_address: str
    logs: str
    process: subprocess.Popen[bytes]


@contextmanager
def running(config: Config) -> Iterator[Cluster]:
    """The logs are kept if the block ends with a SetupError."""
    # Ray's sockets need a short path. It opens its folder to every user, so this one hides it.
    folder = tempfile.mkdtemp(prefix="headwater-", dir="/tmp")
    logs, keep_logs = f"{folder}/ray/session_latest/logs", False
    reports, report_to = os.pipe()
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "deployments.local", folder, str(report_to)],
        stdin=subprocess.PIPE,
        stdout=sys.stderr,
        bufsize=0,
        pass_fds=[report_to],
        env=os.environ | RAY_ENVIRONMENT,
        start_new_session=True,
    )
    os.close(report_to)
    try:
        assert process.stdin
        process.stdin.write(config.model_dump_json().encode() + b"\n")
        with os.fdopen(reports) as lines:
            report = json.loads(lines.readline() or '{"error": "Ray stopped"}')
        if "error" in report:
            raise SetupError(f"the server did not start: {report['error']} (logs: {logs})")
        yield Cluster(report["ray_address"], logs, process)
    except SetupError:
        keep_logs = True
        raise
    finally:
        end_session(process.pid)
        process.wait()
        if not keep_logs:
            shutil.rmtree(folder, ignore_errors=True)
