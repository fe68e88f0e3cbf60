# The image for rayjob.yaml and ray-up.yaml. Build it in one of these ways, and push it to your registry.
#   From a checkout's root:  docker build -t stimulus-factory -f cluster/Dockerfile .
#   From a git URL:          docker build -t stimulus-factory --build-arg SOURCE=git+https://HOST/PATH cluster
#   From a wheel in cluster: docker build -t stimulus-factory --build-arg SOURCE=NAME.whl cluster
# PyTorch's wheels bring their own CUDA libraries, so the host needs only the NVIDIA driver.
FROM python:3.14-slim

# KubeRay's probes use wget, and the head of `ray up` sets its workers up with ssh and rsync. A git URL needs git.
RUN apt-get update && apt-get install -y --no-install-recommends git openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv

# A checkout's lock file fixes the version of every library. ray[default] adds job submission and the autoscaler.
ARG SOURCE=.
WORKDIR /src
RUN --mount=type=bind,target=/src \
    touch /tmp/versions.txt \
    && if [ -f uv.lock ]; then uv export --locked --no-dev --no-emit-project --no-hashes > /tmp/versions.txt; fi \
    && uv pip install --system --no-cache --compile-bytecode --constraints /tmp/versions.txt "$SOURCE" "ray[default]"

# `ray up` starts containers with NVIDIA's runtime, which shows no GPU unless the image asks for them.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
CMD ["factory", "--help"]
