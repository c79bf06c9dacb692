"""The operations, in the groups that a reader meets them in."""
