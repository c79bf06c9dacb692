"""Headwater's client, requests and events. Nothing in this package imports Ray."""
