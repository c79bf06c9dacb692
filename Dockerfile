# The image of configs/rayservice.yaml. For its GPU workers: --build-arg EXTRA=vllm
FROM python:3.11-slim
ARG EXTRA=

# Local models need libgomp, and vLLM compiles kernels as it starts.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 ${EXTRA:+g++} \
    && rm -r /var/lib/apt/lists/*

# Not in a virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
# An extra needs other versions of some libraries than the pinned ones. Ray's must not differ.
RUN --mount=target=/source --mount=type=cache,target=/root/.cache \
    pip install uv \
    && grep "${EXTRA:+^ray==}" /source/constraints.txt > /tmp/pins.txt \
    && uv pip install --system --compile-bytecode --link-mode=copy --refresh-package headwater \
        -c /tmp/pins.txt "/source${EXTRA:+[$EXTRA]}"

RUN useradd --create-home --uid 1000 headwater
USER 1000
WORKDIR /home/headwater

# Without this file, Ray asks the metadata addresses of three clouds where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
# The default embedding model, so that a new pod downloads nothing.
RUN python -c "from serve_app.config import Config; from serve_app.knowledge.embedding import fetch; fetch(Config().embedding)"

EXPOSE 8088
CMD ["headwater", "up", "--host", "0.0.0.0"]
