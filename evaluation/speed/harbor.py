"""Run real Harbor on our five tasks, with a model that solves them and with one that does nothing.

Usage: eval "$(.ci/docker-up)" "$(.ci/harbor-up .venv)"; python -m evaluation.speed.harbor

It exits with 1 unless the scores are 5 of 5 and 0 of 5. The containers share the host's network, so that they reach
the model on its loopback, and one task needs port 8080. The tests use `run_harbor` too.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from .server import Json, ModelServer, bash

KEY = "sk-dummy-key-for-harbor"
_TASKS = Path(__file__).parents[1] / "tasks"
_PRICES = ("--ak", "llm.input_cost_per_token=0.00001", "--ak", "llm.output_cost_per_token=0.0001")


def run_harbor(
    tasks: Path, model: ModelServer, folder: Path, *arguments: str, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Run a job in the folder, and return what Harbor printed."""
    overlay = folder / "host-network.json"
    service = {"network_mode": "host", "build": {"network": "host"}, "stop_grace_period": "0s"}
    overlay.write_text(json.dumps({"services": {"main": service}}))
    command = [os.environ.get("CODEACT_TEST_HARBOR", "harbor"), "run", "--path", str(tasks)]
    command += ["--agent", "codeact.harbor:CodeAct", "--model", "openai/scripted", *_PRICES]
    command += ["--extra-docker-compose", str(overlay), "--job-name", "job", "--quiet", "--yes", *arguments]
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": model.url, **variables}
    offline = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    return subprocess.run(command, cwd=folder, env=os.environ | offline | variables, capture_output=True, text=True)


def trials_in(folder: Path) -> dict[str, Json]:
    """Return Harbor's result for each task, with the trial's `folder` added."""
    results = [json.loads(path.read_text()) | {"folder": path.parent} for path in folder.glob("jobs/job/*/result.json")]
    return {result["task_name"]: result for result in results}


def reward_of(trial: Json) -> float | None:
    return float(trial["verifier_result"]["rewards"]["reward"]) if trial["verifier_result"] else None


def _solve(request: Json) -> str | Json:
    """Run the reference solution of the task that the request is about."""
    if request["messages"][-1]["role"] == "tool":
        return "Done."
    said = "\n".join(str(message["content"]) for message in request["messages"])
    [task] = [path.parent for path in _TASKS.glob("*/instruction.md") if path.read_text().strip() in said]
    return bash((task / "solution" / "solve.sh").read_text())


def _seconds(phase: Json) -> float:
    return (datetime.fromisoformat(phase["finished_at"]) - datetime.fromisoformat(phase["started_at"])).total_seconds()


def _scores(label: str, answer: object, expected_reward: float) -> bool:
    """Print the job's figures, and tell whether every task got this reward with no exception."""
    with ModelServer() as model, tempfile.TemporaryDirectory() as name:
        model.always(answer)
        done = run_harbor(_TASKS, model, Path(name), "--n-concurrent", "1")
        trials = list(trials_in(Path(name)).values())
    exceptions = [trial["exception_info"]["exception_message"] for trial in trials if trial["exception_info"]]
    if done.returncode or exceptions:
        print(done.stdout, done.stderr, *exceptions, sep="\n")
        return False
    rewards = [reward_of(trial) for trial in trials]
    print(f"A model that {label}: {rewards.count(1)} of {len(trials)}")
    for field in ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd"):
        print(f"  {field}: {sum(trial['agent_result'][field] for trial in trials):g}")
    for phase in ("agent_setup", "agent_execution"):
        seconds = [_seconds(trial[phase]) for trial in trials]
        print(f"  {phase}: median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s", flush=True)
    return rewards == [expected_reward] * len(list(_TASKS.glob("*/task.toml")))


if __name__ == "__main__":
    sys.exit(not all([_scores("solves them", _solve, 1), _scores("does nothing", "I did nothing.", 0)]))
