"""Each peer runs in a virtual environment of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

_PACKAGES = {
    "autoplan": ["autoplan==0.1.3"],
    "openhands": ["openhands-sdk==1.58.2", "openhands-tools==1.58.2"],
    "mini-swe-agent": ["mini-swe-agent==2.4.6"],
    "smolagents": ["smolagents[openai]==1.26.0"],
    "swe-rex": ["swe-rex==1.4.0", "aiohttp"],
}


def python_of(peer: str) -> str:
    """Return the Python of a peer's environment, which is installed on first use.

    Peers need Python 3.12, either on PATH or named by CODEACT_PEERS_PYTHON.
    """
    folder = platformdirs.user_cache_path("codeact") / "peers" / peer
    python = folder / "bin" / "python"
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text().split() != _PACKAGES[peer]:
        base = shutil.which(os.environ.get("CODEACT_PEERS_PYTHON", "python3.12"))
        if not base:
            raise SystemExit("The peers need Python 3.12. Put it on PATH, or name it in CODEACT_PEERS_PYTHON.")
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *_PACKAGES[peer]], check=True)
        stamp.write_text(" ".join(_PACKAGES[peer]))
    return str(python)


def program(name: str) -> str:
    return str(Path(__file__).with_name("programs") / f"{name}.py")


def run_with_only_loopback(module: str, workspace: str) -> None:
    """Run a module in namespaces of its own, so that no peer reaches the network or outlives it."""
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.getuid():
        alone.append("--map-root-user")
    script = 'ip link set lo up; "$@"; exit'  # The shell stays, to reap orphans.
    subprocess.run([*alone, "bash", "-c", script, "-", sys.executable, "-m", module, workspace], check=True)


def variables(url: str) -> dict[str, str]:
    """Return the environment variables that point us, or any peer, at the scripted server and at nothing else."""
    ours = {"LLM_MODEL": "openai/scripted", "LLM_BASE_URL": url, "LLM_API_KEY": "none"}
    theirs = {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_BASE": url,
        "OPENAI_API_KEY": "none",
        "MSWEA_COST_TRACKING": "ignore_errors",
    }
    return {**os.environ, **ours, **theirs, "LITELLM_LOCAL_MODEL_COST_MAP": "True", "WANDB_ERROR_REPORTING": "false"}
