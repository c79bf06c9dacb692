"""Where things lie under `data`, which is a folder or a URI."""

import hashlib
import re

_PLAIN = re.compile(r"[a-z0-9]+([-_][a-z0-9]+)*")


def path_name(name: str) -> str:
    """A name of the user's as one path segment that no other name shares, on any file system."""
    if len(name) <= 64 and _PLAIN.fullmatch(name):
        return name
    readable = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:24]
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
    return f"{readable or 'x'}--{digest}"


def workspaces_uri(data: str) -> str:
    return f"{data.rstrip('/')}/workspaces"


def workspace_uri(data: str, workspace: str) -> str:
    return f"{workspaces_uri(data)}/{path_name(workspace)}"
