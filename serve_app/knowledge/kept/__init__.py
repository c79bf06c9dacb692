"""What the library keeps under `data` beside its collections."""
