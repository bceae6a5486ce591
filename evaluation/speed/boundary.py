"""Measure downloads through the filter, many sandboxes at once, and what killed hosts leave behind."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import docker

from codeact import Sandbox

from .figures import Figure, times_of

_AT_ONCE = 32
_CYCLES = 200
_MEGABYTES = 1000
_MARK = "sleep 987654"
_HOLD = f"""
import sys, codeact
with codeact.Sandbox(sys.argv[1]) as box:
    print(box.bash("{_MARK} &").exit_code, flush=True)
    input()
"""
_DOWNLOAD = """
import time, urllib.request
started = time.time()
page = urllib.request.urlopen("http://host.docker.internal:%d")
size = sum(map(len, iter(lambda: page.read(1 << 20), b"")))
print(size / 1e6 / (time.time() - started))
"""


def download(workspace: str) -> Iterator[Figure]:
    def serve() -> None:
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(_MEGABYTES):
                client.sendall(bytes(1_000_000))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = threading.Thread(target=serve)
        server.start()
        Path(workspace, "get.py").write_text(_DOWNLOAD % port)
        with Sandbox(workspace, settings={"sandbox.allow_hosts": f"localhost:{port}"}) as box:
            box.bash("python get.py > speed &")
            times: list[float] = []
            while server.is_alive():
                times += times_of(lambda: box.bash("true"), 1)
                server.join(0.05)
            box.bash("wait")
    speed = float(Path(workspace, "speed").read_text())
    yield Figure("100 MB through the filter", 100 / speed, "s", 1)
    yield Figure("a trivial command meanwhile", 1000 * statistics.median(times), "ms")


def crowd(workspace: str) -> Iterator[Figure]:
    def answers(_: int) -> bool:
        with Sandbox(workspace) as box:
            answer = box.bash("echo hi").output
            everyone.wait()
        return answer == "hi\n"

    everyone = threading.Barrier(_AT_ONCE, timeout=300)
    started = time.perf_counter()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answered = list(pool.map(answers, range(_AT_ONCE)))
        yield Figure("of 32 sandboxes at once, those that did not answer", answered.count(False), "", 0)
    yield Figure("the time for all 32", time.perf_counter() - started, "s")


def kills(workspace: str) -> Iterator[Figure]:
    def cycle(_: int) -> None:
        command = [sys.executable, "-c", _HOLD, workspace]
        variables = os.environ | {"TMPDIR": temporary}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as host:
            assert host.stdout is not None
            assert host.stdout.readline() == b"0\n"
            host.kill()

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(4) as pool:
        list(pool.map(cycle, range(_CYCLES)))
        time.sleep(5)
        containers = docker.from_env().api.containers(all=True, filters={"label": f"codeact.workspace={workspace}"})
        processes = subprocess.run(["pgrep", "-fx", _MARK], capture_output=True, check=False).stdout.split()
        left = [*containers, *processes, *os.listdir(temporary)]
        yield Figure("containers, processes and files left by 200 kills", len(left), "", 0)


def measure(workspace: str) -> Iterator[Figure]:
    for figures in (download, crowd, kills):
        yield from figures(workspace)
