"""Gets base images onto the engine. Only here are the user's registry credentials looked up."""

import warnings
from collections.abc import Callable
from typing import Any

import docker
from docker import auth
from docker.errors import APIError, DockerException, NotFound

from codeact.errors import SandboxError
from codeact.runtime.engine import explaining

_ADVICE = "Check its name, or choose another with --image."
_LACKS_PLATFORM = ("no matching manifest", "no match for platform")


def find_image(api: docker.APIClient, name: str) -> dict[str, Any] | None:
    """Return what the engine knows of an image, if it has it."""
    with explaining(f"find the image {name}", _ADVICE):
        try:
            return dict(api.inspect_image(name))
        except NotFound:
            return None


def find_or_pull(api: docker.APIClient, name: str, report: Callable[[str], None]) -> dict[str, Any]:
    """Pull an image only if the engine lacks it. One with no build for this processor is pulled for amd64."""
    if image := find_image(api, name):
        return image
    with explaining(f"pull the image {name}", _ADVICE):
        credentials, helper_problem = _credentials(name)
        error = _pull(api, name, credentials, None, report)
        if error and any(symptom in error for symptom in _LACKS_PLATFORM):
            error = _pull(api, name, credentials, "linux/amd64", report)
        if error:
            raise SandboxError(f"Docker could not pull the image {name}: {error}. {helper_problem}{_ADVICE}")
        return dict(api.inspect_image(name))


def foreign_platform(api: docker.APIClient, image: dict[str, Any]) -> str | None:
    """Return the image's platform, such as linux/amd64, if the engine can only emulate it."""
    with explaining("report its processor architecture"):
        is_native = image["Architecture"] in ("", api.version()["Arch"])
    return None if is_native else f"linux/{image['Architecture']}"


def _credentials(name: str) -> tuple[dict[str, Any], str]:
    """Return the login for the image's registry. If its helper fails, there is none, and the text says why."""
    registry, _ = auth.resolve_repository_name(name)
    config = auth.load_config()
    try:
        with warnings.catch_warnings(action="ignore"):  # The SDK warns of a missing helper, and then raises.
            return dict(config.resolve_authconfig(registry) or {}), ""
    except (DockerException, ValueError, KeyError) as error:
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        cause = str(error.__cause__ or error).rstrip(".")
        return {}, (
            f"It was tried without a login, because the helper {helper} failed: {cause}. "
            "If the image is private, install that helper or log in again. "
        )


def _pull(
    api: docker.APIClient, name: str, credentials: dict[str, Any], platform: str | None, report: Callable[[str], None]
) -> str | None:
    """Return the engine's error, if there is one."""
    try:
        for update in api.pull(name, stream=True, decode=True, auth_config=credentials, platform=platform):
            if "error" in update:
                return str(update["error"])
            if not update.get("progressDetail"):
                report(f"{name}: {update.get('status', '')} {update.get('id', '')}".strip())
    except APIError as error:
        return str(error.explanation)
    return None
