"""Ibis, the language of TrustGraph's templates.

The `ibis` package lets a template reach any Python object, and so the whole server. This
interpreter sees only data, keeps to the sandbox's limits, and refuses what it does not know.
"""
