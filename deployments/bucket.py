"""Tries a bucket before the library takes requests."""

from uuid import uuid4

from serve_app.errors import SetupError


def check_writable(data: str) -> None:
    """So that a wrong bucket or key stops the deployment, and not each request."""
    if not data.startswith("s3://"):
        return
    from pyarrow import fs

    try:
        files, path = fs.FileSystem.from_uri(data)
        probe = f"{path.rstrip('/')}/.probe-{uuid4().hex}"
        files.open_output_stream(probe).close()
        files.delete_file(probe)
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot keep data in {data}: {error}") from None
