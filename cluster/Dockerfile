# From the repository's root: docker build -f cluster/Dockerfile -t stimulus-factory .
# PyTorch's wheels bring their own CUDA libraries, so the host needs only the NVIDIA driver.
FROM python:3.14-slim

# KubeRay's probes use wget, and the head of `ray up` sets its workers up with ssh and rsync.
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv

WORKDIR /src
COPY pyproject.toml uv.lock hatch_build.py README.md LICENSE ./
COPY factory factory
# ray[default] adds job submission and the autoscaler.
RUN uv export --locked --no-dev --no-emit-project --no-hashes --output-file versions.txt \
    && uv pip install --system --no-cache --compile-bytecode --constraints versions.txt . "ray[default]"

# `ray up` starts containers with NVIDIA's runtime, which shows no GPU unless the image asks for them.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /work
CMD ["factory", "--help"]
