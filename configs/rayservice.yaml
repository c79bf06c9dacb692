# kubectl apply -f configs/rayservice.yaml      Needs KubeRay 1.7. See docs/clusters.md
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: headwater
spec:
  excludeHeadPodFromServeSvc: true
  rayClusterDeletionDelaySeconds: 660 # after an upgrade, the old cluster finishes its streams
  serveConfigV2: |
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
            # Asking for CPUs keeps replicas off the head, and makes Ray add pods.
            services:
              gateway: { cpus: 1, replicas: 2, max_replicas: 16 }
              llm: { cpus: 1, max_replicas: 16 }
              prompt: { cpus: 0.5, max_replicas: 8 }
              document-rag: { cpus: 1, max_replicas: 8 }
              graph-rag: { cpus: 1, max_replicas: 8 }
              agent: { cpus: 0.5, max_replicas: 8 }
              library: { cpus: 1, max_replicas: 4 }
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions:
      mode: token # the operator makes the token, and keeps it in a secret
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: ray
              image: &image registry.example.com/headwater:0.1.0
              env: &ray-environment
                - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
                - { name: RAY_USAGE_STATS_REPORT_URL, value: nowhere }
                - { name: RAY_ENABLE_UV_RUN_RUNTIME_ENV, value: "0" }
                - { name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: "1" }
                - { name: RAY_SERVE_ENABLE_DIRECT_INGRESS, value: "0" }
                - { name: RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH, value: "209715200" }
                - { name: RAY_SERVE_LOG_TO_STDERR, value: "1" }
                - { name: RAY_SERVE_REQUEST_PATH_LOG_BUFFER_SIZE, value: "1" }
                - { name: RAY_worker_niceness, value: "0" }
              envFrom: &secrets
                - secretRef: { name: headwater } # HEADWATER_TOKEN, and the keys of models and S3
              ports:
                - { name: gcs-server, containerPort: 6379 }
                - { name: dashboard, containerPort: 8265 }
                # The operator takes the port of headwater-serve-svc from here.
                - &gateway-port { name: serve, containerPort: 8088 }
              resources:
                requests: { cpu: "2", memory: 6Gi }
                limits: { cpu: "2", memory: 6Gi }
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              startupProbe: &ray-starts
                httpGet: &raylet { path: /api/local_raylet_healthz, port: 52365 }
                periodSeconds: 5
                timeoutSeconds: 5
                failureThreshold: 60
              livenessProbe: &ray-lives
                httpGet: *raylet
                periodSeconds: 10
                timeoutSeconds: 5
                failureThreshold: 12
              readinessProbe:
                httpGet: { path: /api/gcs_healthz, port: 8265 }
                periodSeconds: 5
                timeoutSeconds: 5
                failureThreshold: 10
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            containers:
              - name: ray
                image: *image
                env: *ray-environment
                envFrom: *secrets
                ports: [*gateway-port]
                resources:
                  requests: { cpu: "4", memory: 8Gi }
                  limits: { cpu: "4", memory: 8Gi }
                securityContext: *container-security
                startupProbe: *ray-starts
                livenessProbe: *ray-lives
                # Only pods with a gateway get traffic. The others work, and show as not ready.
                readinessProbe: &gateway-ready
                  httpGet: { path: /healthz, port: 8088 }
                  periodSeconds: 2
                  timeoutSeconds: 5
                  failureThreshold: 2
      # Started only when a vllm-engine model asks for a GPU.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            securityContext: *pod-security
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: ray
                image: registry.example.com/headwater:0.1.0-vllm
                env: *ray-environment
                envFrom: *secrets
                ports: [*gateway-port]
                resources:
                  requests: { cpu: "6", memory: 24Gi, nvidia.com/gpu: "1" }
                  limits: { cpu: "6", memory: 24Gi, nvidia.com/gpu: "1" }
                securityContext: *container-security
                startupProbe: *ray-starts
                livenessProbe: *ray-lives
                readinessProbe: *gateway-ready
