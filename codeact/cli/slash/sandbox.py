"""`/publish` and `/add`."""

import os
import re
import shlex

from codeact.cli.slash.front_end import FrontEnd
from codeact.errors import ConfigError

_PORTS = re.compile(r"(?:([0-9]{1,9}):)?([0-9]{1,9})")


def on_port(port: int, host_port: int | None) -> str:
    if host_port is None:
        return f"Something listens on the sandbox's port {port}. /publish {port} opens it to this machine."
    return f"The sandbox's port {port} is open at http://127.0.0.1:{host_port}"


async def publish(front_end: FrontEnd, argument: str) -> None:
    sandbox = front_end.agent.sandbox
    wanted = [_PORTS.fullmatch(word) for word in argument.replace(",", " ").split()]
    if not all(wanted):
        raise ConfigError("Write /publish PORT or /publish HOST_PORT:PORT, as in /publish 8000.")
    for ports in filter(None, wanted):
        port = int(ports[2])
        host_port = await sandbox.apublish(port, int(ports[1]) if ports[1] else None)
        if not ports[1] and host_port != port:
            front_end.say(f"This machine's port {port} is not free.")
        front_end.say(on_port(port, host_port))
        if (await sandbox.aports()).get(port) is None and front_end.agent.settings.sandbox.is_isolated:
            front_end.say("No server has been seen on it yet.")
    if not wanted:
        listening = [on_port(port, host_port) for port, host_port in (await sandbox.aports()).items()]
        front_end.say("\n".join(listening) or "Nothing listens on a port that needs publishing.")


async def add_folder(front_end: FrontEnd, argument: str) -> None:
    agent = front_end.agent
    if not argument:
        added = agent.settings.sandbox.add_dirs
        front_end.say(f"Added: {', '.join(added)}" if added else "Write /add DIR, or /add DIR:ro to keep it read-only.")
        return
    name = _one_path(front_end, argument)
    is_read_only = name.endswith(":ro")
    folder = os.path.abspath(front_end.folder / os.path.expanduser(name.removesuffix(":ro").removesuffix(":rw")))
    if os.path.isfile(folder):
        raise ConfigError(f"{folder} is a file, and /add takes a folder. Write @ and its path in a message instead.")
    is_possible = os.path.isdir(folder) and agent.settings.sandbox.is_isolated
    if is_possible and not await front_end.may_stop_jobs("Start the sandbox again with that folder"):
        return
    await front_end.add_dir(folder, is_read_only)
    front_end.say(
        f"Added {folder}{', read-only' if is_read_only else ''}. The sandbox started again, with a fresh shell."
    )


def _one_path(front_end: FrontEnd, argument: str) -> str:
    """A path with spaces may be typed as it is, or be quoted or escaped as a terminal does for a dropped folder."""
    if os.path.exists(front_end.folder / os.path.expanduser(argument.removesuffix(":ro"))):
        return argument
    try:
        words = shlex.split(argument)
    except ValueError:
        return argument
    return words[0].removeprefix("@") if len(words) == 1 else argument
