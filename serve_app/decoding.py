"""The one place where a user's file becomes text."""

import io

import chardet

from serve_app.errors import HeadwaterError

# A few accents fit many code pages about as well, and this one is by far the commonest.
_ODDS = {"Windows-1252": 3}
# Below this no language fits, as with UTF-8 that has bytes of another encoding in it.
_LEAST_CONFIDENCE = 0.002


def decode(content: bytes) -> str:
    """The text, with no byte order mark and with `\\n` for every line ending."""
    guesses = chardet.detect_all(
        content,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
    )
    best = max(guesses, key=lambda g: g["confidence"] * _ODDS.get(g["encoding"] or "", 1))
    encoding = best["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read() if encoding else None
    except UnicodeError:
        raise _refusal(f"is damaged {encoding} text; save it again as UTF-8") from None
    if text is None or "\0" in text:
        raise _refusal("holds binary data, not text")
    if best["confidence"] < _LEAST_CONFIDENCE:
        raise _refusal("has an unclear or mixed encoding; save it again as UTF-8")
    return text


def _refusal(cause: str) -> HeadwaterError:
    return HeadwaterError("invalid-request", f"the file {cause}")
