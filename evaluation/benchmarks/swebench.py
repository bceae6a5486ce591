"""SWE-bench: the agent fixes an issue in the instance's image, and the official package grades its patch."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from codeact.errors import SandboxError
from codeact.extras import import_extra
from codeact.portal import in_thread
from codeact.prompts import render

from ..containers import Container, container
from ..images import Image
from ..records import Task, from_hub, read_records
from ..trial import Box, Trial, Verdict

_FIELDS = ("instance_id", "repo", "problem_statement", "patch", "test_patch")
_TEST_SECONDS = 1800
_ACTIVATE = "[ ! -d /opt/miniconda3/envs/testbed ] || source /opt/miniconda3/bin/activate testbed"
_PRINT_VARIABLES = "/opt/codeact/python -I -c 'import json, os; print(json.dumps(dict(os.environ)))'"
_ON_THE_KERNEL = (
    "The project is installed in the conda environment `testbed`, which is active in every shell. Python cells run on "
    "another interpreter, which lacks its packages. So run the project's code and tests in the shell, or from a cell "
    "with `!python`."
)
# An index of our own takes in commits, edits and new files alike.
_STAGE = "cd /testbed; export GIT_INDEX_FILE=$(mktemp -u); git read-tree {}; git add -A --ignore-errors 2>/dev/null"
_DIFF = """
git diff --cached --numstat --no-renames --diff-filter=A -z {0} | while IFS=$'\\t' read -rd '' added _ path; do
  [ "$added" != - ] || git rm -qf --cached -- ":(literal)$path"
done
echo '{1}' > /tmp/attributes
git -c core.attributesFile=/tmp/attributes diff --cached --binary --no-renames --no-color --no-ext-diff \\
  --ignore-submodules --src-prefix=a/ --dst-prefix=b/ {0} > /tmp/model.patch
"""
_APPLY = "p=/tmp/model.patch; git apply $p || git apply --3way $p || patch --batch --forward --fuzz=5 -p1 -i $p"
_TEST_COMMANDS = {
    "django/django": "./tests/runtests.py --verbosity 2 --settings=test_sqlite --parallel 1",
    "sphinx-doc/sphinx": "tox --current-env -epy39 -v --",
    "sympy/sympy": "bin/test -C --verbose",
}


def load(data: Path | None) -> list[Task]:
    records = read_records(data, _FIELDS, _check) if data else from_hub("SWE-bench/SWE-bench_Verified")
    return [{"id": each["instance_id"], **each} for each in records]


async def attempt(task: Task, trial: Trial) -> Verdict:
    task = _for_older_records(task) | task
    image = await in_thread(trial.images.pull, task["image"])
    patch = task["patch"] if trial.mode == "oracle" else ""
    if trial.mode == "agent":
        variables = await _testbed_variables(trial, image)
        agent = trial.settings.agent
        fixed = {}
        if variables and agent.codeact_enable_jupyter:
            fixed["agent.instructions"] = f"{_ON_THE_KERNEL}\n\n{agent.instructions}"
        async with container(trial, image, "/testbed", variables, fixed, for_agent=True) as box:
            # The official images hold the base commit with a few changes, and patches are applied on top of those.
            base = (await box.must(_STAGE.format("HEAD") + "; git write-tree")).strip()
            await trial.work(render("swebench", repo=task["repo"], issue=task["problem_statement"].strip()))
            patch = await _patch(box, base)
    async with container(trial, image, "/testbed", defaults={"sandbox.network": "web"}) as box:
        return await _graded(box, task, patch, trial)


async def _testbed_variables(trial: Trial, image: Image) -> dict[str, str]:
    """Return the variables that activating `testbed` changes. A sandbox that starts with them has it in every shell."""
    async with container(trial, image, "/testbed") as box:
        lines = (await box.must(f"{_PRINT_VARIABLES} && {{ {_ACTIVATE}; }} && echo && {_PRINT_VARIABLES}")).splitlines()
    before = json.loads(lines[0])
    after = json.loads(lines[-1])
    return {name: value for name, value in after.items() if before.get(name) != value and name not in ("_", "SHLVL")}


async def _patch(box: Box, base: str) -> str:
    """Return the agent's changes as a patch.

    New binary files are left out. Text that is not UTF-8 can be carried only by a binary patch.
    """
    for attributes in ("", "* -diff"):
        await box.run(_STAGE.format(base) + _DIFF.format(base, attributes))
        try:
            return (await box.read("/tmp/model.patch")).decode()
        except UnicodeDecodeError:
            continue
    return ""


async def _graded(box: Container, task: Task, patch: str, trial: Trial) -> Verdict:
    spec = import_extra("swebench.harness.utils", "eval").make_test_spec(task)
    await box.write("/tmp/model.patch", patch.encode())
    if patch:
        applied = await box.run(_APPLY)
        if applied.exit_code:
            return Verdict(False, "The patch does not apply.", patch, applied.text)
    await box.write("/tmp/eval.sh", spec.eval_script.encode())
    ran = await box.run(box.as_in_image("bash /tmp/eval.sh > /tmp/test.log 2>&1"), _TEST_SECONDS)
    if ran.is_error:
        return Verdict(
            False, f"The tests did not end in {_TEST_SECONDS} s.", patch, await box.read_log("/tmp/test.log")
        )
    log = (await box.read("/tmp/test.log")).decode(errors="replace")
    trial.logs[".log"] = log
    log_file = trial.folder / "test.log"
    log_file.write_text(log, encoding="utf-8")
    prediction = {"instance_id": task["id"], "model_patch": patch}
    grading = import_extra("swebench.harness.grading", "eval")
    report = grading.get_eval_report(spec, prediction, log_file, True)[task["id"]]
    if report["infra_failure"]:
        raise SandboxError(f"The tests could not run: {report['infra_failure_reason']}")
    reason = _describe_tests(report)
    if not patch:
        reason = f"The patch is empty. {reason}"
    return Verdict(report["resolved"], reason, patch)


def _describe_tests(report: dict[str, Any]) -> str:
    if "tests_status" not in report:
        return "The tests gave no results."
    failures = {kind: report["tests_status"][kind]["failure"] for kind in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    return (
        " ".join(f"{len(names)} of {kind} fail: {', '.join(names[:3])}." for kind, names in failures.items() if names)
        or "The tests pass."
    )


def _check(record: Task) -> None:
    for kind in ("FAIL_TO_PASS", "PASS_TO_PASS"):
        names = record.get(kind)
        if isinstance(names, str):
            names = json.loads(names)
        if not isinstance(names, list):
            raise ValueError(f"it has no list {kind}")


def _for_older_records(task: Task) -> Task:
    """Return the fields that only newer records have: the name of the image, and how the tests are run."""
    marks = import_extra("swebench.harness.constants", "eval")
    files = re.findall(r"^diff --git a/.* b/(.*)$", task["test_patch"], re.MULTILINE)
    tests = [name for name in files if name.endswith(".py")]
    if task["repo"] == "django/django":
        tests = [name.removesuffix(".py").removeprefix("tests/").replace("/", ".") for name in tests]
    script = [
        f"set +u; {_ACTIVATE}",
        "cd /testbed; export LANG=C.UTF-8 LC_ALL=C.UTF-8",
        *(f"git checkout HEAD -- {shlex.quote(name)} || rm -f {shlex.quote(name)}" for name in files),
        f"git apply - <<'END_OF_THE_TEST_PATCH'\n{task['test_patch']}\nEND_OF_THE_TEST_PATCH",
        f": '{marks.START_TEST_OUTPUT}'",
        f"{_TEST_COMMANDS.get(task['repo'], 'pytest -rA')} {shlex.join(tests)}",
        f": '{marks.END_TEST_OUTPUT}'",
    ]
    parsers = import_extra("swebench.harness.log_parsers", "eval").PARSER_REGISTRY
    name = f"parse_log_{task['repo'].partition('/')[2].replace('scikit-learn', 'scikit')}"
    return {
        "image": f"swebench/sweb.eval.x86_64.{task['id'].lower().replace('__', '_1776_')}:latest",
        "eval_script": "\n".join(script),
        "log_parser": name if name in parsers else "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "version": "",
    }
