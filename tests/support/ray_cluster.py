"""Run in namespaces of its own: starts two Ray nodes, runs `codeact` with its arguments, and kills one node."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil

from evaluation.speed.server import ModelServer, call

KEY = "sk-only-the-driver-has-this"
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_health_check_initial_delay_ms": "0",
}
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(16).hex()}
both_ask, killed = threading.Barrier(3, timeout=200), threading.Event()


def answer(request):
    if not killed.is_set():
        both_ask.wait()
        killed.wait()
    return call("finish", message="100" + re.search(r"\d", request["messages"][1]["content"])[0])


def start_node(*options):
    earlier = set(psutil.pids())
    ray = [Path(sys.executable).with_name("ray"), "start", "--num-cpus=1", "--object-store-memory=80000000"]
    subprocess.run([*ray, "--node-ip-address=127.0.0.1", "--disable-usage-stats", *options], check=True)
    return next(each for each in psutil.process_iter() if each.name() == "raylet" and each.pid not in earlier)


with ModelServer() as model, tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as logs:
    model.always(answer)
    start_node("--head", "--port=6390", "--include-dashboard=false", f"--temp-dir={logs}")
    second = start_node("--address=127.0.0.1:6390")
    variables = {
        "LLM_MODEL": "openai/scripted",
        "LLM_BASE_URL": model.url,
        "LLM_API_KEY": KEY,
        "SANDBOX_BACKEND": "bubblewrap",
    }
    command = [sys.executable, "-m", "codeact", *sys.argv[1:], "--ray", "127.0.0.1:6390", "--workers", "2"]
    with subprocess.Popen(command, env=os.environ | variables) as driver:
        both_ask.wait()
        for process in (*second.children(recursive=True), second):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        killed.set()
    assert (driver.returncode, model.keys) == (0, [KEY] * 5)
    assert not [path for path in Path(logs).rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
