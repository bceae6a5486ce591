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
    # Loading the settings would delay the prompt, so first look for the usual line in the file.
    try:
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
    model = _ask_for_model(choices)
    values = {"model": model}
    if model == _OWN_SERVER:
        url = _ask_for_url()
        name = typer.prompt("The name of its model").strip()
        values = {"model": f"openai/{name}", "base_url": url}
    if model != FIRST_TRY_MODEL and (key := getpass.getpass("API key (not shown; Enter for none): ").strip()):
        values["api_key"] = key
    print(f"Saved in {save('llm', values)}, which only you can read.\n")


def _ask_for_model(choices: list[str]) -> str:
    """Ask until the user gives the number of a choice, or a name in the form provider/name."""
    by_number = {str(number): choice for number, choice in enumerate(choices, 1)}
    while True:
        answer = typer.prompt("A number, or provider/name").strip()
        model: str = by_number.get(answer, answer)
        if "/" in model or model == _OWN_SERVER:
            return model


def _ask_for_url() -> str:
    while True:
        url: str = typer.prompt("Its URL", "http://localhost:11434/v1").strip()
        if url.startswith(("http://", "https://")):
            return url
        print("It must start with http:// or https://")
