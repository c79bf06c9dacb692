"""The `embedding` section of the config."""

from serve_app.settings import ModelId, Settings

DEFAULT_EMBEDDING_MODEL = "local:Xenova/all-MiniLM-L6-v2"


class EmbeddingConfig(Settings):
    id: ModelId = DEFAULT_EMBEDDING_MODEL
