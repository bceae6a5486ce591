"""What tests need of the machine. With CODEACT_TEST_REQUIRE_ALL set, a lack is a failure and not a skip."""

import contextlib
import functools
import importlib.util
import os
import shutil
import subprocess

import docker
import pytest


def need(is_there, reason):
    if not is_there:
        (pytest.fail if os.environ.get("CODEACT_TEST_REQUIRE_ALL") else pytest.skip)(reason)


@functools.cache
def _works(backend):
    if backend == "docker":
        try:
            return docker.from_env(timeout=5).ping()
        except docker.errors.DockerException:
            return False
    trial = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return backend == "none" or (shutil.which("bwrap") and subprocess.run(trial, check=False).returncode == 0)


def need_backend(backend):
    need(_works(backend), "no Docker engine answers" if backend == "docker" else "bubblewrap is missing or forbidden")


def need_root():
    need(os.getuid() == 0, "this needs root")


def need_local_extra():
    need(importlib.util.find_spec("transformers"), "the `local` extra is not installed")


def containers_of(workspace):
    filters = {"label": f"codeact.workspace={workspace}"}
    return docker.from_env().api.containers(all=True, filters=filters)


def need_chromium():
    need(program := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium is not installed")
    return program


@contextlib.contextmanager
def chromium_page():
    """It can resolve no name, so it stays on loopback."""
    from playwright.sync_api import sync_playwright

    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=need_chromium(), args=offline) as browser:
        yield browser.new_page()
