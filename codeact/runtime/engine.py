"""Connects to the Docker engine, and explains why that or a later request failed."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException

from codeact.errors import SandboxError
from codeact.extras import comes_with

_ANSWER_SECONDS = 20  # This is long enough that a busy engine is not taken for a missing one.
_WORK_SECONDS = 60


def connect() -> docker.APIClient:
    if is_over_ssh() and not importlib.util.find_spec("paramiko"):
        raise SandboxError(
            f"The Docker engine at {endpoint()} is reached over SSH, which needs the package paramiko. "
            + comes_with("ssh")
        )
    try:
        api = docker.from_env(timeout=_ANSWER_SECONDS).api
    except Exception as error:  # paramiko's errors share no base with the SDK's.
        if is_over_ssh():
            raise SandboxError(
                f"No Docker engine answers at {endpoint()}: {str(error).rstrip('.')}. "
                "Check that ssh logs in there with a key and without a prompt, and can run `docker version`."
            ) from None
        raise SandboxError(f"No Docker engine answers at {endpoint()}: {_diagnosis(error)}") from None
    api.timeout = _WORK_SECONDS
    return api


def endpoint() -> str:
    if host := os.environ.get("DOCKER_HOST"):
        return host
    with contextlib.suppress(Exception):  # A broken context is what the caller is about to report.
        return str(ContextAPI.kwargs_from_context()["base_url"]).removeprefix("http+")
    return "the current Docker context"


def is_remote() -> bool:
    """Tell whether the engine may be on another machine. Even a port on localhost may be a tunnel to one."""
    return endpoint().startswith(("tcp:", "http:", "https:", "ssh:"))


def is_over_ssh() -> bool:
    return endpoint().startswith("ssh:")


@contextlib.contextmanager
def explaining(action: str, advice: str = "") -> Iterator[None]:
    """Turn a Docker error in the block into a `SandboxError` that names the action which failed."""
    try:
        yield
    except APIError as error:
        raise SandboxError(
            f"Docker at {endpoint()} could not {action}: {error.explanation}. {advice}".strip()
        ) from None
    except (DockerException, OSError) as error:
        raise SandboxError(f"Docker at {endpoint()} could not {action}: {_diagnosis(error)}") from None


def _diagnosis(error: Exception) -> str:
    text = str(error)
    if "PermissionError" in text:
        return "permission denied. Join the `docker` group and log in again, or use rootless Docker."
    causes = {
        "FileNotFoundError": "there is no such socket",
        "refused": "the connection was refused",
        "timed out": "it timed out",
    }
    cause = next((cause for symptom, cause in causes.items() if symptom in text), text)
    return f"{cause}. Install and start Docker, or point DOCKER_HOST at an engine."
