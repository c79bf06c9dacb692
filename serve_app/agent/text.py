"""Makes a model's or a tool's text fit to send on."""


def encodable(text: str) -> str:
    """Half of a surrogate pair would break every encoder further on."""
    return text.encode(errors="replace").decode()
