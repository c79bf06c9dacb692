"""The one place where a user's file becomes text."""

import io

import chardet

from serve_app.errors import HeadwaterError


def decode(content: bytes) -> str:
    """The text, with no byte order mark and with `\\n` for every line ending."""
    # Left in, the DOS and mainframe code pages win on short Windows-1252 files.
    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise HeadwaterError("invalid-request", "the file holds binary data, not text")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()
    except UnicodeError:
        message = f"the file is damaged {encoding} text; save it again as UTF-8"
        raise HeadwaterError("invalid-request", message) from None
