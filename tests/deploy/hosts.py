"""Hosts for `ray up`: namespaces with sshd, on a network that has no way out.

`ray up` runs `ray stop`, which ends every Ray that it can see. So each host has its own processes,
/tmp and home, and `check_isolation` looks before Ray is let in.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

SWITCH = "10.77.0.1"
NAMESPACES = ("net", "pid", "mnt", "uts", "ipc")
BOOT = """
hostname "$1"
mount --bind "$2" /mnt
for folder in /tmp /run /dev/shm; do mount -t tmpfs tmpfs $folder; done
for file in passwd hosts; do mount --bind /mnt/$file /etc/$file; done
mkdir /run/sshd
echo ready
read -r
ip link set lo up
ip address add "$3/24" dev eth0
ip link set eth0 up
/usr/sbin/sshd -D -e -f /mnt/sshd_config &
wait
"""
SSHD = """
HostKey /mnt/key
AuthorizedKeysFile /mnt/key.pub
StrictModes no
UsePAM no
PasswordAuthentication no
SetEnv {environment}
"""


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Host:
    def __init__(self, address, folder, key):
        self.address, self.folder, self.key = address, folder, key

    def run(self, command):
        options = ["StrictHostKeyChecking=no", f"UserKnownHostsFile={os.devnull}", "BatchMode=yes"]
        ssh = ["ssh", "-q", "-F", os.devnull, "-i", self.key, *(f"-o{each}" for each in options)]
        return subprocess.check_output([*ssh, f"root@{self.address}", command], text=True).strip()

    def check_isolation(self):
        for kind in NAMESPACES:
            own = str(Path(f"/proc/self/ns/{kind}").readlink())
            assert self.run(f"readlink /proc/self/ns/{kind}") not in (own, "")
        assert set(self.run("cat /proc/[0-9]*/comm").split()) <= {
            "bash",
            "sshd",
            "sshd-session",
            "cat",
        }
        assert self.run("echo ~ $PWD; ls -A /tmp") == "/mnt/home /mnt/home"
        assert self.run("ip route | cut -d' ' -f1") == "10.77.0.0/24"

    def _furnish(self, name):
        (self.folder / "home/.local/bin").mkdir(parents=True)
        shutil.copy(Path(sys.executable).with_name("uv"), self.folder / "home/.local/bin")
        shutil.copy(self.key, self.folder / "key")
        shutil.copy(f"{self.key}.pub", self.folder / "key.pub")
        users = "root:x:0:0::/mnt/home:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n"
        (self.folder / "passwd").write_text(users)
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{self.address} {name}\n")
        # Packages and models come from this machine's caches.
        cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
        python = Path(sys.executable).resolve()
        environment = f"XDG_CACHE_HOME={cache} UV_OFFLINE=1 UV_PYTHON={python} HF_HUB_OFFLINE=1"
        (self.folder / "sshd_config").write_text(SSHD.format(environment=environment))

    @contextmanager
    def running(self):
        name = self.folder.name
        self._furnish(name)
        unshare = "unshare --net --pid --uts --ipc --fork --mount-proc --kill-child"
        with (self.folder / "sshd.log").open("w") as log:
            process = subprocess.Popen(
                [*unshare.split(), "bash", "-ec", BOOT, "boot", name, self.folder, self.address],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        try:
            assert process.stdout.readline() == b"ready\n"
            ip(f"link add name {name} type veth peer name eth0 netns {process.pid}")
            ip(f"link set dev {name} master switch up")
            process.stdin.write(b"\n")
            wait_for_port(self.address, 22)
            self.check_isolation()
            yield self
        finally:
            process.kill()  # and with it the host's first process, and so all its others
            process.wait()


@contextmanager
def hosts(folder, key, addresses):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "run this under scripts/loopback-only"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with ExitStack() as stack:
        ip("link add name switch type bridge")
        stack.callback(ip, "link delete dev switch")
        ip(f"address add {SWITCH}/24 dev switch")
        ip("link set dev switch up")
        yield [
            stack.enter_context(Host(address, folder / f"host{number}", key).running())
            for number, address in enumerate(addresses)
        ]


def wait_for_port(address, port, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection((address, port), timeout=1).close()
        except OSError:
            assert time.monotonic() < deadline, f"nothing listens on {address}:{port}"
            time.sleep(0.1)
