import pytest

from serve_app.config import ModelConfig
from serve_app.llm.adapters import converse, messages, ollama
from serve_app.llm.adapters.base import Adapter
from serve_app.requests import LlmRequest


@pytest.mark.parametrize(
    ("module", "read"),
    [
        (messages, lambda body: body["top_p"]),
        (converse, lambda body: body["inferenceConfig"]["topP"]),
        (ollama, lambda body: body["options"]["top_p"]),
    ],
)
def test_top_p_has_each_formats_spelling(module, read):
    [kind] = [each for each in Adapter.__subclasses__() if each.__module__ == module.__name__]
    assert read(kind(ModelConfig(id="any:m"), None).body(LlmRequest(prompt="Hi", top_p=0.5))) == 0.5
