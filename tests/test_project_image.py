"""`--image` with a Dockerfile or a devcontainer.json, and the terminal's offers."""

import json
import os
import shutil
import ssl
import subprocess

import pytest

from codeact import Sandbox, SandboxError
from tests.support.commands import codeact
from tests.support.images import WITHOUT_BROWSER, finished_base
from tests.support.needs import containers_of, need, need_backend
from tests.support.terminal import Terminal
from tests.support.web import Site

READY = "context"
CTRL_D = "\x04"


@pytest.fixture(autouse=True)
def _docker(monkeypatch):
    need_backend("docker")
    monkeypatch.setenv("SANDBOX_BACKEND", "docker")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    need_backend("docker")
    return finished_base(tmp_path_factory.mktemp("base"))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def refusal(image):
    """A Dockerfile that prints and then fails shows what its build saw, without the wait for our layers."""
    with pytest.raises(SandboxError) as caught:
        Sandbox(image=image, settings=WITHOUT_BROWSER).bash("true")
    return str(caught.value)


def test_devcontainer_is_built_once_and_again_only_for_its_dependencies(workspace, base, caplog):
    devcontainer = """\ufeff// As people save it.\r
    {"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev",\r
               "args": {"BASE": "%s", "WORD": "given", "KEPT": "${localEnv:HOME}",},},}"""
    dockerfile = (
        "\ufeffARG BASE\r\nfrom $BASE as dev\r\nARG WORD=unset KEPT=default\r\nCOPY . /copied\r\n"
        "RUN echo $WORD $KEPT > /word && \\\r\n  # A comment.\r\n  ! grep broken /copied/requirements.txt\r\n"
        "FROM dev\r\nRUN false\r\n"
    )
    files = {".devcontainer/devcontainer.json": devcontainer % base, ".devcontainer/Dockerfile": dockerfile}
    write(
        workspace, files | {".dockerignore": "# Keys\r\n*.key\r\n", "a.key": "", "app.py": "", "requirements.txt": ""}
    )
    (workspace / "link").symlink_to("/etc/hostname")
    with Sandbox(image=".devcontainer/devcontainer.json", settings=WITHOUT_BROWSER) as box:
        seen = box.bash("cat /word; ls -1F /copied").output
        assert seen.split() == ["given", "default", "app.py", "link@", "requirements.txt"]

    write(workspace, {"app.py": "edited", "new.py": ""})
    with caplog.at_level("INFO", "codeact"), Sandbox(image=workspace, settings=WITHOUT_BROWSER) as box:
        assert box.bash("cat /copied/app.py").output == ""
    assert "Building" not in caplog.text

    write(workspace, {"requirements.txt": "broken==1"})
    assert "\n  broken==1\n" in refusal(".devcontainer/devcontainer.json")


def test_dockerfile_in_a_subfolder_finds_its_context(workspace, base):
    dockerfile = f"FROM {base}\nCOPY notes.txt /\nRUN cat /notes.txt; false"
    write(workspace, {"docker/dev.Dockerfile": dockerfile, "notes.txt": "from the top\n"})
    assert "from the top" in refusal("docker/dev.Dockerfile")
    write(workspace, {"docker/notes.txt": "from beside\n"})
    assert "from beside" in refusal("docker/dev.Dockerfile")


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ('{"build": {"dockerfile": "Dockerfile", "context": "../.."}}', "leads out of the project"),
        ('{"build": {"dockerfile": "Dockerfile", "context": "out"}}', "leads out of the project"),
        ('{"build": {"dockerfile": "out/Dockerfile"}}', "leads out of the project"),
        ('{"build": {"dockerfile": "absent"}}', "There is no file"),
        ('{"dockerComposeFile": "compose.yml", "service": "app"}', "Docker Compose"),
        ('{"image": "x", "containerEnv": ["A=1"]}', "containerEnv is not as the format has it"),
        ('{"image": ', "not valid JSON: line 1"),
        ("[" * 5000, "not valid JSON"),
        ("[]", "the whole file"),
        (r'{"image": "x", "postCreateCommand": "echo \ud83d"}', "hex escape"),
        (r'{"image": "x", "postCreateCommand": "npm ci\u0000"}', "has a NUL character"),
        (r'{"postCreateCommand": "printf \\u0000", "dockerComposeFile": "compose.yml"}', "Docker Compose"),
    ],
    ids=lambda value: value[-30:],
)
def test_devcontainer_that_cannot_be_used_is_refused(workspace, config, complaint):
    write(workspace, {".devcontainer/devcontainer.json": config, ".devcontainer/Dockerfile": "FROM scratch"})
    write(workspace.parent, {"Dockerfile": "FROM scratch"})
    (workspace / ".devcontainer/out").symlink_to(workspace.parent)
    assert complaint in refusal(".devcontainer/devcontainer.json")


def test_named_file_may_not_be_a_link_out_of_the_project(workspace):
    write(workspace.parent, {"elsewhere/Dockerfile": "FROM scratch"})
    (workspace / "docker").symlink_to(workspace.parent / "elsewhere")
    assert "leads out of the project" in refusal("docker/Dockerfile")


@pytest.mark.parametrize("value", ["Dockerfile", "./env", "ci/devcontainer.json", "/srv/x", "~/x", "acme/dockerfile:1"])
def test_workspace_may_name_an_image_but_not_a_path(workspace, caplog, value):
    write(workspace, {"codeact.toml": f'[sandbox]\nbase_container_image = "{value}"'})
    Sandbox().close()
    assert ("may not set sandbox.base_container_image" in caplog.text) == (":" not in value)


def test_buildkit_runs_through_the_docker_command_or_is_asked_for(workspace, base, monkeypatch, tmp_path):
    dockerfile = f"FROM {base}\nRUN --mount=type=bind,source=word,target=/word cat /word; false"
    write(workspace, {"Dockerfile": dockerfile, "word": "it was mounted\n", ".dockerignore": "*\n!word"})
    programs = filter(None, (shutil.which("docker", path=folder) for folder in os.get_exec_path()))
    program = next(filter(has_buildkit, programs), None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "uses RUN --mount, which needs BuildKit. Install" in refusal("Dockerfile")
    need(program, "no `docker` command can use BuildKit")
    (tmp_path / "docker").symlink_to(program)
    assert "it was mounted" in refusal("Dockerfile")


def has_buildkit(program):
    variables = os.environ | {"DOCKER_BUILDKIT": "1"}
    return b"--progress" in subprocess.run([program, "build", "--help"], env=variables, capture_output=True).stdout


def test_build_has_the_hosts_certificates_and_time_zone(workspace, base, monkeypatch, tmp_path):
    need(os.environ.get("SANDBOX_BUILD_NETWORK") == "host", "a build must reach this machine's loopback")
    key = tmp_path / "key.pem"
    certificate = tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Site({"/": "trusted"}) as site:
        site.get_request = lambda: (context.wrap_socket(site.socket.accept()[0], server_side=True), ("", 0))
        url = site.url.replace("http:", "https:")
        apt = f"/usr/lib/apt/apt-helper -o Acquire::Retries=0 download-file {url}/ /tmp/page >/dev/null"
        fetch = f"curl -sS {url}; {apt}; cat /tmp/page"
        write(workspace, {"Dockerfile": f'FROM {base}\nRUN {fetch}; echo " in $TZ"; false'})
        assert "curl: (60)" in refusal("Dockerfile")
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(certificate))
        monkeypatch.setenv("TZ", "Asia/Tokyo")
        assert "trustedtrusted in Asia/Tokyo" in refusal("Dockerfile")


def test_terminal_offers_the_root_and_the_image_and_remembers(model, workspace, base, monkeypatch):
    monkeypatch.setenv("SANDBOX_BACKEND", "docker")
    monkeypatch.setenv("AGENT_ENABLE_BROWSING", "false")
    image = os.environ.get("SANDBOX_BASE_CONTAINER_IMAGE", "python:3.12-slim")
    monkeypatch.delenv("SANDBOX_BASE_CONTAINER_IMAGE", raising=False)
    write(workspace, {".devcontainer.json": json.dumps({"image": image}), "api/main.py": ""})
    subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.chdir(workspace / "api")
    with Terminal() as terminal:
        terminal.see("Work in the whole repository?")
        terminal.type("rest of a message")
        terminal.see("First send your message, or press Tab.")
        terminal.type("\x15")
        terminal.send("y", until="Build the sandbox from it?")
        terminal.send("Y", until=READY)
        terminal.send("!ls api", until="main.py")
        assert containers_of(workspace)[0]["Image"] == base

    with Terminal() as terminal:
        terminal.see(READY)
        # The prompt shows before the sandbox has read the file, and an edit in between is refused.
        terminal.send("!shell=first; echo $shell-shell", until="first-shell")
        assert "[y] yes" not in terminal.text
        write(workspace, {".devcontainer.json": '{"image": "127.0.0.1:1/edited"}'})
        terminal.type("/clear\r")
        terminal.send("!echo ${shell:-second}-shell", until="second-shell")

    with Terminal() as terminal:
        terminal.see("has changed since you agreed")
        terminal.type(CTRL_D)
        assert terminal.process.wait(30) == 0

    with Terminal("--image", image) as terminal:
        terminal.see(READY)


def test_no_is_remembered_and_a_choice_is_not_questioned(model, workspace, monkeypatch):
    monkeypatch.delenv("SANDBOX_BASE_CONTAINER_IMAGE", raising=False)
    write(workspace, {"api/Dockerfile": "FROM scratch"})
    subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.chdir(workspace / "api")
    assert "repository?" not in codeact(stdin=b"!true\n").stdout
    with Terminal("--workspace", ".") as terminal:
        terminal.see(READY)
    with Terminal() as terminal:
        terminal.see("Work in the whole repository?")
        terminal.send("n", until=READY)
    with Terminal() as terminal:
        terminal.see(READY)
        terminal.send("!echo $PWD.", until="/api.")
