"""SWE-bench, on an image with the official layout: conda's base is first on PATH, and the project is in `testbed`."""

import io
import json
import re

import docker
import pytest

from codeact import Sandbox
from evaluation.speed.server import bash, call, cell
from tests.support.benchmarks import BASE, results
from tests.support.commands import codeact, events_of
from tests.support.images import WITHOUT_BROWSER, finished_base, registry_with
from tests.support.needs import containers_of, need_backend

# Two virtual environments stand in for conda's.
LAYOUT = r"""
conda=/opt/miniconda3; testbed=$conda/envs/testbed
for each in $conda $testbed; do python -m venv --without-pip $each; done
echo "export CONDA_DEFAULT_ENV=\$1 PATH=$conda/envs/\$1/bin:\$PATH" > $conda/bin/activate
echo 'FACTOR = 2' > $(echo $testbed/lib/*/site-packages)/dependency.py
printf '#!/bin/sh\npython -B $2 && echo PASSED $2 || { echo FAILED $2; exit 1; }\n' > $testbed/bin/pytest
chmod +x $testbed/bin/pytest
mkdir /testbed; cd /testbed
printf 'def double(n):\n    return n\n' > lib.py; printf 'caf\351\n' > old.txt
git init -q . && git add . && git -c user.name=n -c user.email=e commit -qm base
"""
TEST_PATCH = """diff --git a/t.py b/t.py
new file mode 100644
--- /dev/null
+++ b/t.py
@@ -0,0 +1 @@
+import dependency, lib; assert lib.double(2) == 2 * dependency.FACTOR
"""
EVAL = ["eval", "swebench", "--data", "data.json", "--out", "out"]
PROBE = "python -B -c 'import dependency, sys; print(sys.prefix)'"


@pytest.fixture
def engine(workspace):
    need_backend("docker")
    return docker.from_env()


@pytest.fixture
def instance(engine, workspace):
    """Build an instance's image that is this test's alone, and return its name."""
    name = f"codeact-test-instance:{workspace.parent.parent.name}-{workspace.parent.name}".lower()[:100]
    recipe = [
        f"FROM {finished_base(workspace)}",
        f"RUN {json.dumps(['bash', '-ec', f'# {name}{LAYOUT}'])}",
        "ENV PATH=/opt/miniconda3/bin:$PATH",
    ]
    engine.images.build(fileobj=io.BytesIO("\n".join(recipe).encode()), tag=name, network_mode="none", rm=True)
    yield name
    engine.images.remove(name)


def write_record(workspace, image):
    record = {"instance_id": "a__b-1", "repo": "a/b", "problem_statement": "Mend it", "image": image}
    record |= {"patch": "", "test_patch": TEST_PATCH, "FAIL_TO_PASS": '["t.py"]', "PASS_TO_PASS": []}
    (workspace / "data.json").write_text(json.dumps([record]))


def children_of(engine, name):
    parent = engine.images.get(name).id
    return [each for each in engine.api.images(all=True) if each["ParentId"] == parent]


def test_every_shell_has_testbed_and_the_patch_holds_the_work_at_the_step_limit(model, workspace, engine, instance):
    write_record(workspace, instance)
    model.script(
        bash(PROBE),
        bash(PROBE, reset=True),
        cell(f"!{PROBE}"),
        call("delegate", task="Look."),
        bash(PROBE),
        call("finish", message="I looked."),
        bash("echo 'from new import double' > lib.py; git commit -qam work; head -c 99 /dev/zero > stray; touch t.py"),
        bash("printf 'def double(n):\\r\\n\\treturn 2 * n' > new.py; echo more >> old.txt"),
    )
    done = codeact(*EVAL, "--max-steps", 6)
    row = results(workspace / "out")["a__b-1"]
    assert (row["outcome"], row["stop"]) == ("resolved", "limit"), done.stderr
    sub_agents = model.requests[5]["messages"]
    for result in (*model.results()[:3], sub_agents[-1]["content"]):
        assert "/opt/miniconda3/envs/testbed" in result.splitlines()
    for messages in (model.requests[0]["messages"], sub_agents):
        assert "Python cells run on another interpreter" in messages[0]["content"]
    (prediction,) = events_of((workspace / "out/predictions.jsonl").read_text())
    assert list(prediction) == ["instance_id", "model_name_or_path", "model_patch"]
    assert re.findall(r"diff --git a/(\S+)", prediction["model_patch"]) == ["lib.py", "new.py", "old.txt", "t.py"]
    assert children_of(engine, instance) == []


def test_layers_that_were_there_before_the_run_stay(workspace, engine):
    write_record(workspace, BASE)
    with Sandbox(workspace, backend="docker", image=BASE, settings=WITHOUT_BROWSER):
        users_image = containers_of(workspace)[0]["Image"]
    codeact(*EVAL, "--noop")
    assert results(workspace / "out")["a__b-1"]["outcome"] == "failed"
    assert engine.images.list(users_image)


def test_image_that_the_run_pulled_is_removed_even_after_an_error(workspace, engine):
    with registry_with("instance", engine.version()["Arch"], {"no-bash": bytes(workspace)}) as registry:
        name = f"127.0.0.1:{registry.port}/instance:latest"
        write_record(workspace, name)
        assert "could not be built over" in codeact(*EVAL, "--noop").stderr
    assert engine.images.list(name) == []
