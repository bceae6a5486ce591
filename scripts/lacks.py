"""Print what `codeact run` with these arguments needs installed: `local`, `bubblewrap`, both or nothing."""

import contextlib
import dataclasses
import shutil
import sys

import typer

from codeact.cli.flags import Flags
from codeact.cli.main import app
from codeact.config.profiles import chosen_models
from codeact.errors import ConfigError, SandboxError
from codeact.llm.defaults import choose_model, lacks_local_extra
from codeact.runtime.choice import choose_launcher


def main() -> None:
    run = typer.main.get_group(app).commands["run"]
    given = run.make_context("run", sys.argv[1:], resilient_parsing=True).params
    if given.get("task") is None and given.get("file") is None:
        return
    flags = Flags(**{field.name: given.get(field.name) for field in dataclasses.fields(Flags)})
    settings = flags.configure().settings
    if sys.platform == "linux" and settings.sandbox.backend != "docker" and not shutil.which("bwrap"):
        try:
            choose_launcher(settings)
        except SandboxError:
            print("bubblewrap")
    if not given.get("resume") and lacks_local_extra(choose_model(chosen_models(settings)[0])[0]):
        print("local")


if __name__ == "__main__":
    with contextlib.suppress(ConfigError):  # The run itself reports it.
        main()
