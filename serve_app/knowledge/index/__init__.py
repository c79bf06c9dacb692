"""A collection in memory, searchable by meaning, keyword and entity. The store rebuilds it."""
