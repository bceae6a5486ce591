"""Every launcher passes every test in this folder."""

import shlex
import tempfile
from pathlib import Path

import pytest

from codeact import Sandbox
from tests.support.needs import need_backend


@pytest.fixture(scope="package", params=["docker", "bubblewrap", "none"])
def backend(request):
    need_backend(request.param)
    return request.param


@pytest.fixture(scope="package")
def shared(backend, tmp_path_factory):
    root = tmp_path_factory.mktemp("shared")
    with Sandbox(root, backend=backend) as sandbox:
        yield sandbox, root, sandbox.bash("pwd").output.strip()


@pytest.fixture
def folder(shared):
    """The host's view of the empty directory in which `box` has a fresh shell."""
    return Path(tempfile.mkdtemp(dir=shared[1]))


@pytest.fixture
def box(shared, folder):
    sandbox, _, root_inside = shared
    assert sandbox.bash(f"cd {shlex.quote(root_inside)}/{folder.name}", reset=True).exit_code == 0
    return sandbox


@pytest.fixture(scope="package")
def isolating(backend):
    """The backend, for tests of what `none` does not promise."""
    return backend


def pytest_collection_modifyitems(items):
    items[:] = [
        each for each in items if not ("isolating" in each.fixturenames and each.callspec.params["backend"] == "none")
    ]
