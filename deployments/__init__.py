"""The Ray Serve shells around `serve_app`, the transport between them, and the builder."""
