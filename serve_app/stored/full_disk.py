"""Tells the caller of a write that the disk is full, whichever library found it so."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from serve_app.errors import HeadwaterError

# LanceDB gives the system's words in an error of its own.
_CAUSES = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))

logger = logging.getLogger(__name__)


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        if not any(cause in str(error) for cause in _CAUSES):
            raise
        logger.error("the disk is full: %s", error)
        message = "the disk that holds the server's data is full; make room and try again"
        raise HeadwaterError("unavailable", message, retryable=True) from error
