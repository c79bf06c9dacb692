# headwater up --config configs/headwater.yaml
# Every key is optional. docs/configuration.md lists them, and links to each section's page.

host: 127.0.0.1 # any other needs HEADWATER_TOKEN or an API key
port: 8088
# data: s3://my-bucket/headwater # or a folder
keep_alive: 15

# For a proxy in front of the server, and for a front end of your own.
# allowed_hosts: [headwater.example.com]
# allowed_origins: ["http://localhost:5173"]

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

# A collection works only with the model that it was ingested with.
embedding:
  id: local:Xenova/all-MiniLM-L6-v2

agent:
  max_steps: 10
  tools:
    - {type: document-query, name: search_documents}
    - {type: knowledge-query, name: search_graph}

limits:
  # For each API key that has none of its own. These are far below the defaults.
  requests_per_minute: 600
  tokens_per_minute: 200000
  open_streams: 50
  overload: {max_lag: 0.04, min_streams: 64}

scaling:
  services:
    llm: {replicas: 1} # max_replicas turns autoscaling on

# pulsar:
#   url: pulsar://localhost:6650
