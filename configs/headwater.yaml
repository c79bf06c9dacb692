# headwater up --config configs/headwater.yaml      Every key: docs/configuration.md
model: hosted

models:
  hosted:
    id: openai:gpt-4.1 # reads OPENAI_API_KEY
    context_window: 100000
  small:
    id: local:HuggingFaceTB/SmolLM2-360M-Instruct

# For a front end of your own, during its development.
allowed_origins: ["http://localhost:5173"]
