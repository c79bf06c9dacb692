"""The HTTP and socket front of the services, as an ASGI application."""
