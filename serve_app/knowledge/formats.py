"""The file formats that can be ingested. The command line imports this, so it stays light."""

# Each format is read by the function of its name in `readers`.
FORMATS = {".md": "markdown", ".markdown": "markdown", ".txt": "text", ".text": "text"}
ENDINGS = frozenset(FORMATS)
