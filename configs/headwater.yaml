# headwater up --config configs/headwater.yaml      Every key: docs/configuration.md
model: hosted

models:
  hosted:
    id: openai:gpt-4.1 # reads OPENAI_API_KEY
    context_window: 100000
    fallback: [cheap] # when it fails before its first token
  cheap:
    id: openai:gpt-4.1-mini
    context_window: 100000
  small:
    id: local:HuggingFaceTB/SmolLM2-360M-Instruct

# For requests that name no model.
service_models:
  document-rag: cheap

# For a front end of your own, during its development.
allowed_origins: ["http://localhost:5173"]
