# serve deploy configs/serve.yaml      On the head of a running cluster. See docs/clusters.md
proxy_location: Disabled # the gateway listens itself
logging_config: { log_level: WARNING }

applications:
  - name: headwater
    import_path: deployments.app:build
    route_prefix: null
    # The keys of docs/configuration.md. Ray's dashboard shows them, so put no secret here.
    args:
      host: 0.0.0.0
      port: 8088
      data: s3://my-bucket/headwater
      model: openai:gpt-4.1
      scaling:
        # The CPUs that replicas ask for are what makes Ray add nodes.
        services:
          llm: { cpus: 1, max_replicas: 16 }
          prompt: { cpus: 0.5, max_replicas: 8 }
          document-rag: { cpus: 1, max_replicas: 8 }
          graph-rag: { cpus: 1, max_replicas: 8 }
          agent: { cpus: 0.5, max_replicas: 8 }
          library: { cpus: 2, max_replicas: 4 }
