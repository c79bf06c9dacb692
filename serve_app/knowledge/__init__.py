"""Documents: reading them, storing their passages, and answering from them."""
