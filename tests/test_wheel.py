import os
import subprocess
import sys
import zipfile

from evaluation.speed.server import cell
from tests.support.commands import ROOT, codeact
from tests.support.needs import need_backend


def test_wheel_runs_a_task_away_from_the_checkout(model, tmp_path):
    need_backend("docker")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    installed = tmp_path / "installed"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    packages = {name for name in os.listdir(installed) if not name.endswith(".dist-info")}
    assert packages == {"codeact", "codeact_evaluation", "codeact_worker"}
    prompt = installed / "codeact" / "_data" / "prompts" / "system.j2"
    prompt.write_text(prompt.read_text() + "From the wheel.")
    model.script(cell("6 * 7"), "ok")
    assert codeact("run", "Go", "--sandbox", "docker", env=os.environ | {"PYTHONPATH": str(installed)}).stdout == "ok\n"
    assert model.requests[0]["messages"][0]["content"].endswith("From the wheel.")
    assert model.results() == ["42"]
