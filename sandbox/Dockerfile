# The sandbox's image: any Linux base that has bash, plus Python, git, ripgrep and the kernel.
# Everything of ours lies in /opt/codeact, so the base's own Python packages stay as they are.
ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}
USER root

COPY install-tools.sh /opt/codeact/
RUN ["bash", "/opt/codeact/install-tools.sh"]

COPY install-kernel.sh requirements.txt /opt/codeact/
RUN ["bash", "/opt/codeact/install-kernel.sh"]

# The setting sandbox.runtime_extra_deps.
ARG EXTRA_DEPS=""
RUN ["bash", "-c", "PIP_BREAK_SYSTEM_PACKAGES=1 bash -ec \"$EXTRA_DEPS\""]

COPY codeact_worker /opt/codeact/worker/codeact_worker
RUN ["bash", "-c", "/opt/codeact/python -m compileall -q /opt/codeact/worker"]

HEALTHCHECK NONE
ENTRYPOINT ["/opt/codeact/python", "-I", "-S", "/opt/codeact/worker/codeact_worker", "/opt/codeact/lib"]
CMD []
