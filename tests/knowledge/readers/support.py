import pytest

from serve_app.errors import HeadwaterError
from serve_app.knowledge.readers import read
from serve_app.requests import IngestRequest


def documents(name, content, document_id="id"):
    return read(IngestRequest(document_id=document_id, filename=name, content=content))


def document(name, content, document_id="id"):
    [only] = documents(name, content, document_id)
    return only


def paragraphs(name, content):
    sections = document(name, content).sections
    return [paragraph for section in sections for paragraph in section.text.split("\n\n")]


def outline(read_document):
    return [(section.headings, section.text) for section in read_document.sections]


def refusal(name, content):
    with pytest.raises(HeadwaterError, match=f"^cannot read '{name}': ") as caught:
        documents(name, content)
    return str(caught.value)
