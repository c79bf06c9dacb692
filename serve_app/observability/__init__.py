"""Metrics, request ids, logs and spans."""
