"""The file formats that can be ingested. The command line imports this, so it stays light."""

# Each format is read by the module of its name in `readers`.
FORMATS = {
    ".txt": "text",
    ".text": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "docx",
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".ttl": "rdf",
    ".nt": "rdf",
}
ENDINGS = frozenset(FORMATS)
