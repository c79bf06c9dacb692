"""The graph: passages joined by the entities that they name, and the search along it."""
