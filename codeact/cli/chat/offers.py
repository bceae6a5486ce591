"""Offers the repository's root as the workspace, and the project's own image as the sandbox's base."""

import asyncio
from pathlib import Path

from codeact.cli.chat.answers import Answers
from codeact.cli.chat.defaults import Offers
from codeact.cli.chat.questions import YES_OR_NO, KeyQuestion
from codeact.cli.chat.screen import Screen
from codeact.cli.display import plain
from codeact.cli.flags import Flags
from codeact.config.loader import DEFAULT_ORIGIN
from codeact.config.schema import Settings
from codeact.console import make_console
from codeact.errors import CodeactError, SandboxError, StorageError
from codeact.paths import repository_root
from codeact.portal import in_thread
from codeact.runtime.choice import choose_launcher
from codeact.runtime.project_files import find_project_file

_WORKSPACE = "core.workspace_base"


async def make_offers(flags: Flags, screen: Screen, is_resuming: bool) -> Offers:
    """Ask what has not been answered yet, and return what the user has agreed to.

    Raises `EOFError` if the user leaves instead of answering.
    """
    configuration = await in_thread(flags.configure)
    workspace = configuration.settings.core.workspace_base
    if configuration.origins[_WORKSPACE] == DEFAULT_ORIGIN:
        workspace = await _offer_root(workspace, screen, may_ask=not is_resuming)
    configuration = await in_thread(flags.configure, Offers(workspace).workspace_default)
    return Offers(workspace, await _offer_image(configuration.settings, screen))


async def _offer_root(folder: Path, screen: Screen, may_ask: bool) -> Path:
    root = repository_root(folder)
    if root is None or root == folder:
        return folder
    answers = Answers.load(folder)
    if answers.agreed_root not in (None, root):
        answers.use_root = None
    if answers.use_root is None and may_ask:
        reason = (
            f"This folder is part of the repository {root}. "
            "If the agent works only here, it cannot use git or see the repository's other files."
        )
        answers.use_root = await _ask(screen, reason, "Work in the whole repository?")
        answers.agreed_root = root
        _save_answers(answers, "--workspace")
    elif answers.use_root:
        _say(f"The workspace is the repository {root}, as you chose. `--workspace .` uses only this folder.", "dim")
    return root if answers.use_root else folder


async def _offer_image(settings: Settings, screen: Screen) -> str | None:
    """Return the value for the setting, if the user agrees to the project's files as they are now."""
    workspace = settings.core.workspace_base
    answers = Answers.load(workspace)
    if "base_container_image" in settings.sandbox.model_fields_set or answers.use_image is False:
        return None
    file = find_project_file(workspace)
    if file is None or not await in_thread(_builds_images, settings):
        return None
    name = file.relative_to(workspace)
    try:
        image = await in_thread(_pinned_image, file, settings)
    except CodeactError as error:
        if answers.use_image or answers.unusable_image != str(error):
            _say(f"The sandbox cannot use this project's {name}, and takes the default image. {error}", "yellow")
            answers.unusable_image = str(error)
            _save_answers(answers, None)
        return None
    if answers.agreed_image != image:
        news = f"This project has a {name}."
        if answers.use_image:
            news = f"{name}, or a file that it builds from, has changed since you agreed to it."
        reason = f"{news} Its build runs with an unfiltered network, so agree only if you trust it."
        answers.use_image = await _ask(screen, reason, "Build the sandbox from it?")
        answers.agreed_image = image
        _save_answers(answers, "--image")
    return image if answers.use_image else None


def _builds_images(settings: Settings) -> bool:
    try:
        return choose_launcher(settings).builds_images
    except SandboxError:
        return False  # The first turn will hit the same error, and report it.


def _pinned_image(file: Path, settings: Settings) -> str:
    from codeact.runtime.project import read_project  # It imports the SDK, which is slow.

    return read_project(str(file), settings.core).pinned


async def _ask(screen: Screen, reason: str, question: str) -> bool:
    """Return whether the user agrees. Raise `EOFError` if Ctrl-D ends the prompt, or we would wait for ever."""
    reply = asyncio.ensure_future(screen.ask_key(KeyQuestion(question, YES_OR_NO), lambda: _say(reason)))
    ended = asyncio.ensure_future(screen.has_ended.wait())
    await asyncio.wait([reply, ended], return_when=asyncio.FIRST_COMPLETED)
    ended.cancel()
    if reply.cancel():
        raise EOFError
    return reply.result() == "y"


def _save_answers(answers: Answers, flag: str | None) -> None:
    try:
        answers.save()
    except StorageError as error:
        _say(str(error), "yellow")
    else:
        if flag:
            _say(f"Your answer is kept in {answers.path}. {flag} overrides it.", "dim")


def _say(text: str, style: str = "") -> None:
    make_console(stderr=False).print(plain(text, style))
