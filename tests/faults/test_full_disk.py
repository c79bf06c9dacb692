"""Each check gets a tmpfs of 8 MB, in a mount namespace that ends with it."""

import subprocess
import sys

import pytest

from tests.faults.small_disk import CHECKS

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(sys.platform != "linux", reason="needs mount namespaces"),
]
SCRIPT = 'mount -t tmpfs -o size=8m tmpfs "$2" && exec "$0" -m tests.faults.small_disk "$1" "$2"'


@pytest.mark.parametrize("check", CHECKS)
def test_on_a_full_disk(check, tmp_path):
    private = ("unshare", "--map-root-user", "--mount")
    command = (*private, "sh", "-c", SCRIPT, sys.executable, check, tmp_path)
    assert subprocess.run(command, timeout=170).returncode == 0
