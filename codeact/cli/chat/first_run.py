"""Helps to pick a model when none is set, and saves the choice."""

import getpass
import os

import typer

from codeact.cli.flags import Flags
from codeact.llm.providers import FIRST_TRY_MODEL, MODEL_FOR_KEY
from codeact.paths import config_folder

_OWN_SERVER = "a server that speaks OpenAI's API, such as Ollama or vLLM"


def is_first_run(flags: Flags) -> bool:
    if flags.model or any(map(os.environ.get, ["LLM_MODEL", *MODEL_FOR_KEY])):
        return False
    try:  # Loading the settings takes longer than the prompt may, so the usual case is told by a look.
        if any(line.startswith(b"model = ") for line in (config_folder() / "config.toml").read_bytes().splitlines()):
            return False
    except OSError:
        pass
    settings = flags.configure().settings
    return not (settings.llm.model or settings.agent.llm_config)


def set_up() -> None:
    from codeact.config.saving import save

    choices = [*MODEL_FOR_KEY.values(), _OWN_SERVER, FIRST_TRY_MODEL]
    print("No model is set yet. Choose one:")
    for number, choice in enumerate(choices, 1):
        remark = " (3.4 GB, slow; only for a first try)" if choice == FIRST_TRY_MODEL else ""
        print(f"{number:>3}. {choice}{remark}")
    numbers = {str(number): choice for number, choice in enumerate(choices, 1)}
    while "/" not in (model := numbers.get(answer := typer.prompt("A number, or provider/name").strip(), answer)):
        if model == _OWN_SERVER:
            break
    values = {"model": model}
    if model == _OWN_SERVER:
        while not (url := typer.prompt("Its URL", "http://localhost:11434/v1").strip()).startswith(
            ("http://", "https://")
        ):
            print("It must start with http:// or https://")
        values = {"model": f"openai/{typer.prompt('The name of its model').strip()}", "base_url": url}
    if model != FIRST_TRY_MODEL and (key := getpass.getpass("API key (not shown; Enter for none): ").strip()):
        values["api_key"] = key
    print(f"Saved in {save('llm', values)}, which only you can read.\n")
