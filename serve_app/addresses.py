"""Questions about host names and addresses."""

from ipaddress import ip_address

# The hosts that stand for every address of a machine, each with the one that surely reaches it.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
