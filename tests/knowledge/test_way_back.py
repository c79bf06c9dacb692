import pytest

from serve_app.knowledge.settings import EmbeddingConfig, way_back


@pytest.mark.parametrize(
    ("before", "now", "advice"),
    [
        ({"id": "local:a/b"}, {}, "set embedding.id to local:a/b"),
        ({}, {"pooling": "cls"}, "remove embedding.pooling"),
        (
            {"pooling": "cls", "passage_prefix": "text with and: "},
            {"pooling": "cls"},
            "set embedding.passage_prefix to 'text with and: '",
        ),
        (
            {"id": "local:a/b", "pooling": "cls"},
            {"passage_prefix": ""},
            "set embedding.id to local:a/b and set embedding.pooling to 'cls' "
            "and remove embedding.passage_prefix",
        ),
    ],
)
def test_the_advice_names_only_the_settings_that_changed(before, now, advice):
    assert way_back(EmbeddingConfig(**before).identity, EmbeddingConfig(**now).identity) == advice
