"""The prompt service: named templates, filled in and sent to the model."""
