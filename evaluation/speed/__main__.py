"""Measure codeact's own overhead, through Docker. Run it on an idle machine, and compare only within one run."""

import argparse
import importlib
import os
import tempfile

_GROUPS = [
    "sandbox",
    "values",
    "checkout",
    "boundary",
    "terminal",
    "servers",
    "undo",
    "attempts",
    "scale",
    "planning",
    "peers",
    "bill",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"Any of {', '.join(_GROUPS)}; by default all.")
groups = parser.parse_args().groups or _GROUPS
if unknown := set(groups).difference(_GROUPS):
    parser.error(f"there is no group {unknown.pop()}")
os.environ.setdefault("SANDBOX_BACKEND", "docker")
os.environ.setdefault("AGENT_DISABLED_MICROAGENTS", "~")  # The developer's own guidance would lengthen the prompt.
for group in groups:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        os.environ["CODEACT_HOME"] = home
        for figure in importlib.import_module(f"{__package__}.{group}").measure(workspace):
            print(figure, flush=True)
