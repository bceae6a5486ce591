ARG BASE_IMAGE=python:3.12-slim
FROM ${BASE_IMAGE}
WORKDIR /app
RUN command -v git || (apt-get update && apt-get install -y git)
RUN git init -q . && c() { git add -A && git -c user.name=n -c user.email=e commit -qm change; } && \
    echo draft > notes.txt && c && echo final > notes.txt && c && rm notes.txt && c && touch other && c
