"""Helps to pick a model when none is set, and saves the choice."""

import getpass
import os

import typer

from codeact.cli.flags import Flags
from codeact.extras import comes_with, has_local_extra
from codeact.llm.providers import FIRST_TRY_DOWNLOAD, FIRST_TRY_MODEL, MODEL_FOR_KEY, PROVIDERS
from codeact.paths import config_folder

_OWN_SERVER = str(len(PROVIDERS) + 1)
_EMBEDDED = str(len(PROVIDERS) + 2)
_MODEL_FOR_NUMBER = {str(number): provider.model for number, provider in enumerate(PROVIDERS, 1)}
_MODEL_FOR_NUMBER[_EMBEDDED] = FIRST_TRY_MODEL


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
    """Ask for a model and save it. Ctrl-C and Ctrl-D end the program, with nothing saved."""
    try:
        from codeact.config.saving import save

        _show_choices()
        values = None
        while values is None:
            values = _ask_for_settings()
    except (KeyboardInterrupt, EOFError) as error:
        print("\nNothing was saved. Run codeact again to choose a model.")
        raise typer.Exit(130 if isinstance(error, KeyboardInterrupt) else 0) from None
    print(f"Saved in {save('llm', values)}, which only you can read.\n")


def _show_choices() -> None:
    print("No model is set yet. Choose one here, or export a provider's key and start again.")
    for number, provider in enumerate(PROVIDERS, 1):
        print(f"{number:>3}. {provider.name:<14} {provider.key_variable:<19} {provider.model}")
    print(f"{_OWN_SERVER:>3}. Your own server that speaks OpenAI's API, such as Ollama or vLLM")
    state = f"a download of {FIRST_TRY_DOWNLOAD}" if has_local_extra() else "not installed"
    print(f"{_EMBEDDED:>3}. The embedded model ({state}; slow, and only for a first try)")


def _ask_for_settings() -> dict[str, str] | None:
    """Return the values to save under `[llm]`, or None if the user must choose again."""
    answer = _ask("A number, or provider/name")
    if answer == _OWN_SERVER:
        return _ask_for_server()
    model = _MODEL_FOR_NUMBER.get(answer, answer)
    prefix, _, name = model.partition("/")
    if not (prefix and name):
        print(f"Give a number from 1 to {_EMBEDDED}, or a model's name such as {PROVIDERS[0].model}.")
        return None
    if not FIRST_TRY_MODEL.startswith(f"{prefix}/"):
        return _ask_for_providers_key(model, prefix)
    if has_local_extra():
        return {"model": model}
    print(f"The embedded model is not installed. {comes_with('local')}")
    print("Choose another model, or leave with Ctrl-C to install it.")
    return None


def _ask_for_providers_key(model: str, prefix: str) -> dict[str, str] | None:
    provider = next((each for each in PROVIDERS if each.model.startswith(f"{prefix}/")), None)
    if provider:
        print(f"{provider.name} needs a key. Paste it to save it, or keep it in {provider.key_variable} instead.")
    if key := _ask_for_key():
        return {"model": model, "api_key": key}
    if os.environ.get("LLM_API_KEY"):
        print("The key in LLM_API_KEY will be used.")
        return {"model": model}
    if provider:
        print(f"{provider.name} will refuse every request until you export {provider.key_variable} and start again.")
    else:
        print(f"If {prefix} needs credentials, they must be in your environment when codeact starts.")
    if _ask(f"Save {model} with no key? (y/n)", default="n").lower() in ("y", "yes"):
        return {"model": model}
    return None


def _ask_for_server() -> dict[str, str]:
    while not (url := _ask("Its URL", default="http://localhost:11434/v1")).startswith(("http://", "https://")):
        print("It must start with http:// or https://")
    values = {"model": f"openai/{_ask('The name of its model')}", "base_url": url}
    if key := _ask_for_key():
        values["api_key"] = key
    return values


def _ask_for_key() -> str:
    return getpass.getpass("API key (not shown; Enter for none): ").strip()


def _ask(question: str, default: str = "") -> str:
    """Ask until there is an answer. Unlike `typer.prompt`, this lets the caller tell Ctrl-C from Ctrl-D."""
    prompt = f"{question} [{default}]: " if default else f"{question}: "
    while True:
        if answer := input(prompt).strip() or default:
            return answer
