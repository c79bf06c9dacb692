"""From the NAME of `local:NAME` to a GGUF file on this machine."""

import os
from pathlib import Path

import platformdirs

from serve_app.errors import SetupError
from serve_app.storage import path_name

_LAYOUT = "v1"  # a change to the conversion gets a new folder


def fetch(name: str) -> Path:
    """Blocks while it downloads. A model that was fetched before needs no network."""
    try:
        return _checked(_own_file(name) or _from_hub(name))
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error
        raise SetupError(f"cannot get local:{name}: {cause}; check access and space") from error


def _own_file(name: str) -> Path | None:
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111  Path's raises on `~nobody`
    if path.is_file():
        return path
    segments = name.count("/") + 1
    in_hub_form = segments > 2 if name.lower().endswith(".gguf") else segments == 2
    if in_hub_form and not name.startswith(("/", ".", "~")):
        return None
    raise SetupError(
        f"{path} is not a file; give the path of a GGUF file, or OWNER/REPO on the hub"
    )


def _from_hub(name: str) -> Path:
    folder = platformdirs.user_cache_path("headwater") / "models" / _LAYOUT / path_name(name)
    receipt = folder / "location"
    if path := _follow(receipt):
        return path

    from filelock import FileLock

    from serve_app.local.download import download_model

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if path := _follow(receipt):
            return path
        path = _checked(download_model(name, folder))
        draft = receipt.with_suffix(".part")
        draft.write_bytes(os.fsencode(path))
        draft.replace(receipt)
        return path


def _follow(receipt: Path) -> Path | None:
    """Where an earlier fetch left the model, if it is still there."""
    path = Path(os.fsdecode(receipt.read_bytes())) if receipt.exists() else None
    return path if path and path.is_file() else None


def _checked(path: Path) -> Path:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise SetupError(f"{path} is not a GGUF file; download it again, or name another")
    return path
