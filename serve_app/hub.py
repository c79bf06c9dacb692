"""Files from the Hugging Face hub. What is in its per-user cache is used without the network."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import constants, errors
from tqdm.auto import tqdm

from serve_app.errors import SetupError

# The variable of this name is read at import, which another library may have done already.
constants.HF_HUB_DISABLE_TELEMETRY = True


def download(repo: str, patterns: list[str]) -> Path:
    """The folder that holds every file of `repo` that matches one of the glob patterns."""
    with _explained(repo):
        with suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
            # Without the repo's listing, half a download would pass for a whole one.
            huggingface_hub.get_cached_repo_tree(repo)
            return _snapshot(repo, patterns, offline=True)
        # File by file, for one plain bar each. The snapshot then only records the listing.
        for file in list_files(repo):
            if any(fnmatchcase(file, pattern) for pattern in patterns):
                huggingface_hub.hf_hub_download(repo, file, tqdm_class=tqdm)
        return _snapshot(repo, patterns, offline=False)


def list_files(repo: str) -> list[str]:
    with _explained(repo):
        with suppress(errors.CachedRepoTreeNotFoundError):
            return [file.path for file in huggingface_hub.get_cached_repo_tree(repo)]
        # `list_repo_files` would retry for 23 seconds before saying that there is no network.
        listing = huggingface_hub.model_info(repo, timeout=30).siblings
        return [file.rfilename for file in listing or []]


def _snapshot(repo: str, patterns: list[str], offline: bool) -> Path:
    folder = huggingface_hub.snapshot_download(
        repo, allow_patterns=patterns, local_files_only=offline, tqdm_class=_NoBar
    )
    return Path(folder)


class _NoBar(tqdm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["disable"] = True
        super().__init__(*args, **kwargs)


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError:
        raise SetupError(f"{repo!r} is not a hub name; write it as OWNER/REPO") from None
    except (OSError, httpx2.HTTPError, RuntimeError) as error:  # Xet transfers raise the last
        raise SetupError(f"cannot download {repo}: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case errors.GatedRepoError():
            return f"it is gated; accept its terms at {constants.ENDPOINT} and set HF_TOKEN"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403, 404):
            return "the hub has no such model; check the name, or set HF_TOKEN if it is private"
        case errors.HfHubHTTPError():
            return f"the hub answered with status {error.response.status_code}; try again later"
        case errors.OfflineModeIsEnabled():
            return "it is not cached yet; unset HF_HUB_OFFLINE for the first download"
        case httpx2.HTTPError():
            return f"{constants.ENDPOINT} cannot be reached; connect once, for the first download"
        case OSError(strerror=str(cause)):
            return f"{cause} in {constants.HF_HUB_CACHE}; set HF_HOME to use another folder"
    return f"{' '.join(str(error).split())}; try again"
