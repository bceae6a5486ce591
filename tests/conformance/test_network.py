"""The filter, end to end, against servers of our own on the host's loopback."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import tarfile
import urllib.request
import zipfile

import pytest

from codeact import Sandbox, SandboxError
from tests.support.needs import need, need_chromium
from tests.support.web import Site, free_port

HOST = "host.docker.internal"


@pytest.fixture(scope="module")
def site():
    with Site({"/": "<h1>Allowed</h1>"}) as site:
        site.named = f"http://{HOST}:{site.port}"
        yield site


@pytest.fixture(scope="module")
def box(isolating, site, tmp_path_factory):
    settings = {"sandbox.network": "none", "sandbox.allow_hosts": [f"127.0.0.1:{site.port}"]}
    with Sandbox(tmp_path_factory.mktemp("network"), backend=isolating, settings=settings) as box:
        yield box


def served(data):
    return 200, {"Content-Type": "application/octet-stream"}, data


def fetch(box, url):
    return box.python(f"import urllib.request as u; u.urlopen({url!r}).read()")


@pytest.mark.parametrize("network", ["web", "none"])
def test_hosts_loopback_is_refused_and_everyone_is_told(isolating, site, tmp_path, network, caplog):
    site.requests.clear()
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.network": network}) as box:
        assert box.bash("tail -n +2 /proc/net/route").output == ""
        assert "Connection refused" in fetch(box, site.url).text
        assert f"--allow-host localhost:{site.port}" in fetch(box, site.named).notes[0]
        assert "403" in fetch(box, site.named.replace("http", "https")).output
    assert "--allow-host" in caplog.text
    assert not site.requests


def test_allowed_port_is_there_by_address_and_by_name_and_no_other_is(box, site):
    assert fetch(box, site.url).text == fetch(box, site.named).text == "b'<h1>Allowed</h1>'"
    with Site() as other:
        assert fetch(box, f"http://{HOST}:{other.port}").is_error
        assert not other.requests


@pytest.mark.parametrize("way", ["", "--proxytunnel", "--proxy $SOCKS_PROXY"])
def test_curl_moves_bytes_both_ways(box, site, way):
    data = os.urandom(5_000_000)
    site.pages |= {"/big": served(data), "/sum": lambda request: hashlib.sha256(request.body).hexdigest()}
    curl = f"curl -sS -H Expect: {way} {site.named}"
    script = f"{curl}/big -o /tmp/big && {curl}/sum --data-binary @/tmp/big"
    assert box.bash(script).output == hashlib.sha256(data).hexdigest()


def test_pip_git_and_the_browser(box, site, tmp_path, isolating):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    site.pages["/tiny-1-py3-none-any.whl"] = served(wheel.getvalue())
    assert box.bash(f"pip install -q {site.named}/tiny-1-py3-none-any.whl && python -c 'import tiny'").exit_code == 0
    script = "git init -q; git -c user.name=n -c user.email=e commit -q --allow-empty -m Served; git update-server-info"
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    site.pages |= {
        f"/{each.relative_to(tmp_path)}": served(each.read_bytes()) for each in tmp_path.rglob("*") if each.is_file()
    }
    assert "Served" in box.bash(f"git clone -q {site.named}/.git /tmp/clone && git -C /tmp/clone log").output
    if isolating != "docker":
        need_chromium()
    result = box.call("browser", code=f"goto('{site.named}'); noop(2000)")
    assert ("heading 'Allowed'" in result.output, result.notes) == (True, ())


def test_package_manager(box, site, isolating):
    """apt in the container, and the host's npm under bubblewrap."""
    if isolating == "docker":
        build = (
            "mkdir -p /tmp/p/DEBIAN; printf 'Package: tiny\\nVersion: 1\\nArchitecture: all\\n' > /tmp/p/DEBIAN/control"
        )
        deb = bytes.fromhex(box.bash(f"{build}; dpkg -b /tmp/p &>/dev/null; od -An -v -tx1 /tmp/p.deb").output)
        facts = f"Size: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}"
        site.pages |= {
            "/tiny.deb": served(deb),
            "/./Packages": f"Package: tiny\nVersion: 1\nArchitecture: all\nFilename: tiny.deb\n{facts}\n",
        }
        apt = "sudo apt-get -qq -o Dir::Etc::SourceList=/tmp/list -o Dir::Etc::SourceParts=-"
        script = (
            f"echo 'deb [trusted=yes] {site.named} ./' > /tmp/list; {apt} update && {apt} install tiny && dpkg -s tiny"
        )
    else:
        need((shutil.which("npm", path="/usr/bin")), "npm is not installed")
        packed, member = io.BytesIO(), tarfile.TarInfo("package/package.json")
        member.size = len(manifest := json.dumps({"name": "tiny", "version": "1.0.0"}).encode())
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.addfile(member, io.BytesIO(manifest))
        site.pages["/tiny.tgz"] = served(packed.getvalue())
        script = f"npm install --registry {site.named} --no-audit {site.named}/tiny.tgz && ls node_modules/tiny"
    assert (result := box.bash(script)).exit_code == 0, result.text


def test_published_port(isolating, tmp_path):
    (tmp_path / "page").write_text("From inside")
    port = free_port()
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.publish": [f"{port}:8000"]}) as box:
        box.bash("python -m http.server 8000 &>/dev/null & until (: </dev/tcp/127.0.0.1/8000) 2>&-; do sleep 0.1; done")
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"From inside"
        with pytest.raises(SandboxError, match="already in use"):
            Sandbox(tmp_path, backend=isolating, settings={"sandbox.publish": port}).bash("true")
    socket.create_server(("127.0.0.1", port)).close()
