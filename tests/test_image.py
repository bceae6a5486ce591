"""What only Docker has: the image and the memory limit."""

import os

import pytest

from codeact import Sandbox, SandboxError
from tests.support.needs import containers_of, need_backend, need_root


@pytest.fixture(autouse=True)
def _docker():
    need_backend("docker")


@pytest.mark.timeout(900)
def test_base_without_python(workspace):
    image = os.environ.get("CODEACT_TEST_BARE_IMAGE", "debian:bookworm-slim")
    with Sandbox(backend="docker", image=image, settings={"agent.enable_browsing": False}) as box:
        assert box.bash("command -v chromium").exit_code == 1
        assert box.bash("git --version && rg --version && python -m pip --version").exit_code == 0
        assert box.python("1 + 1").output == "2\n"


def test_bases_python_is_undisturbed_and_the_image_is_built_once(workspace, caplog):
    Sandbox(backend="docker").__enter__().close()
    with caplog.at_level("INFO", "codeact"), Sandbox(backend="docker") as box:
        assert "No module named" in box.bash("python -c 'import ipykernel'").output
        assert (
            box.python("import sys; print(sys.prefix)").output
            == box.bash("python -c 'import sys; print(sys.prefix)'").output
        )
    assert not caplog.records


def test_failed_build_shows_its_cause(workspace):
    with pytest.raises(SandboxError, match="no such luck"):
        Sandbox(backend="docker", settings={"sandbox.runtime_extra_deps": "echo no such $(echo luck); false"}).bash(
            "true"
        )
    assert not containers_of(workspace)


def test_ordinary_user_has_a_name_and_sudo(workspace):
    need_root()
    os.chown(workspace, 501, 20)
    with Sandbox(backend="docker") as box:
        assert box.bash("whoami; sudo whoami").output == "codeact\nroot\n"


def test_running_out_of_memory_costs_only_the_kernel(workspace):
    with Sandbox(backend="docker", settings={"sandbox.memory": "300m"}) as box:
        box.bash("x=kept")
        result = box.python("hoard = []\nwhile True: hoard.append(b'x' * 10_000_000)")
        assert "out of memory" in result.text
        assert "variables and imports are gone" in result.text
        assert (box.python("1 + 1").output, box.bash("echo $x").output) == ("2\n", "kept\n")
