"""The LLM service and the adapters for providers."""
