"""RDF statements: their notation, their sentences, and the triples of a collection."""
