import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from codeact import Agent
from codeact.config.keys import ALIASES, KEYS, variable_name
from codeact.microagents.locations import HOME_PLACES, HOME_VARIABLES
from evaluation.speed.server import ModelServer

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

_DESCRIBE_THE_ENGINE = {"SANDBOX_BASE_CONTAINER_IMAGE", "SANDBOX_BUILD_NETWORK"}


@pytest.fixture(scope="session", autouse=True)
def _none_of_the_developers_settings(tmp_path_factory):
    ours = {variable_name(key) for key in (*KEYS, *ALIASES)} - _DESCRIBE_THE_ENGINE
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name in ours or name in HOME_VARIABLES.values() or name.endswith("_API_KEY"):
                patch.delenv(name)
        patch.setenv("CODEACT_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("HOME", str(_home_without_guidance(tmp_path_factory.mktemp("user"))))
        yield


def _home_without_guidance(folder):
    """Link to all in the developer's home but other agents' folders, since Docker and pip need their settings."""
    guidance = {place.partition("/")[0] for place in HOME_PLACES}
    for entry in Path.home().glob(".*"):
        if entry.name not in guidance and entry.name != ".git":
            (folder / entry.name).symlink_to(entry)
    if (macos_settings := Path.home() / "Library").exists():
        (folder / "Library").symlink_to(macos_settings)
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    path = tmp_path / "home"
    path.mkdir()
    monkeypatch.setenv("CODEACT_HOME", str(path))
    return path


@pytest.fixture
def workspace(tmp_path, monkeypatch, home):
    """An empty current folder."""
    path = tmp_path / "work space"
    path.mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setenv("SECURITY_CONFIRMATION_MODE", "false")
    return path


@pytest.fixture
def model(monkeypatch, workspace):
    """The scripted model, set as a user would set theirs. Tests of the loop need no isolation."""
    server = ModelServer()
    variables = {"LLM_MODEL": "openai/scripted", "LLM_BASE_URL": server.url, "LLM_API_KEY": "sk-test-key-1234"}
    variables |= {"LLM_RETRY_MIN_WAIT": "0.01", "SANDBOX_BACKEND": "none"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with server:
        yield server


@pytest.fixture
def agent(model):
    with Agent() as agent:
        yield agent


@pytest.fixture
def unisolated(monkeypatch, workspace):
    """For tests that script the model in their own process, and need no isolation."""
    monkeypatch.setenv("SANDBOX_BACKEND", "none")
