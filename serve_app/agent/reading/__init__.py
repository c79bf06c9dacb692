"""Reads the reply of one step as it streams."""
