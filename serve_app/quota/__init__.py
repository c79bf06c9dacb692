"""What each key may spend, what it has spent, and what the server can carry."""
