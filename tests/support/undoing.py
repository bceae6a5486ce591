"""Turns, and a quick way to run the real command, which can also make it fail at a chosen point."""

import contextlib
import ctypes
import errno
import multiprocessing
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from codeact import Agent
from codeact.cli.main import main
from codeact.testing import ScriptedModel, call

SETTINGS = {"agent.enable_jupyter": False, "agent.enable_browsing": False, "security.confirmation_mode": False}
GIT_IDENTITY = {f"GIT_{role}_{key}": "a@b.c" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}

_FILE_EVENTS = {"open", "sqlite3.connect"} | {
    f"os.{name}" for name in ("chmod", "chown", "link", "mkdir", "remove", "rename", "rmdir", "symlink", "utime")
}
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["codeact.agent.agent", "codeact.cli.main", "codeact.testing", "codeact.cli.undo", "dulwich.pack"]
)


class Fault(NamedTuple):
    """`kill`, `interrupt` and `refuse` strike at the Nth write. With `full`, no file can grow past N bytes."""

    kind: str
    number: int


class Done(NamedTuple):
    status: int
    output: str


def run(*arguments, fault=None):
    """Run the command in a new process, in which even root has to respect the files' modes."""
    reader, writer = _CONTEXT.Pipe(duplex=False)
    details = (list(map(str, arguments)), dict(os.environ), os.getcwd(), writer, fault)
    process = _CONTEXT.Process(target=_run_command, args=details)
    process.start()
    writer.close()
    with reader, open(reader.fileno(), "rb", closefd=False) as file:
        output = file.read().decode()
    process.join()
    print(f"codeact {arguments} with {fault} gave {process.exitcode}:\n{output}")
    assert "Traceback (most recent call last)" not in output, output
    return Done(process.exitcode, output)


def succeed(*arguments):
    done = run(*arguments)
    assert done.status == 0, done.output
    return done.output


def start_elsewhere(function, *arguments):
    """Call the function in a new process that has our environment and folder, and return that process."""
    process = _CONTEXT.Process(target=_call, args=(function, arguments, dict(os.environ), os.getcwd()))
    process.start()
    return process


def status_of(process):
    process.join()
    return process.exitcode


def _call(function, arguments, environment, folder):
    _adopt(environment, folder)
    function(*arguments)


def _adopt(environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)


def _run_command(arguments, environment, folder, writer, fault):
    _adopt(environment, folder)
    for descriptor in (1, 2):
        os.dup2(writer.fileno(), descriptor)
    if os.getuid() == 0:  # Of its capabilities, root keeps only that of setting a file's owner and then its mode.
        kept = 1 << 0 | 1 << 3
        header, data = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(kept, kept)
        assert ctypes.CDLL(None).capset(header, data) == 0
    if fault:
        inject(fault)
    sys.argv = ["codeact", *arguments]
    main()


def inject(fault):
    if fault.kind == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (fault.number, fault.number))
        return
    count = 0

    def strike(event, arguments):
        nonlocal count
        if event not in _FILE_EVENTS or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        count += 1
        if count == fault.number and fault.kind == "refuse":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        if count == fault.number:
            signal.raise_signal(signal.SIGKILL if fault.kind == "kill" else signal.SIGINT)

    sys.addaudithook(strike)


@contextlib.contextmanager
def talking(settings=None, **options):
    """Yield a function that takes one turn, which runs a command or calls a function, and returns its events."""
    model = ScriptedModel(*[call("act"), "Done."] * 200)
    actions = []

    def act() -> str:
        """Change the workspace."""
        action = actions[-1]
        action() if callable(action) else shell(action)
        return "Changed."

    def take_turn(action):
        actions.append(action)
        events = list(agent.stream(action if isinstance(action, str) else "Work"))
        assert [event.output for event in events if event.type == "tool_result"] == ["Changed."]
        return events

    with Agent(model=model, tools=[act], sandbox="none", settings=SETTINGS | (settings or {}), **options) as agent:
        take_turn.model = model
        yield take_turn


def turn(*actions, **options):
    """Take a turn for each action, and return the events of the last."""
    with talking(**options) as take_turn:
        return [take_turn(action) for action in actions][-1]


def shell(script, check=True):
    environment = os.environ | GIT_IDENTITY | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_EDITOR": "true"}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, env=environment, check=False)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return os.fsdecode(done.stdout)


def state(folder, with_git=True):
    """Return the mode and the content of all that is under the folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if not with_git and ".git" in folders:
            folders.remove(".git")
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = os.readlink(bytes(path)) if stat.S_ISLNK(mode) else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(folder))] = (mode, content)
    return found


def notices(events):
    """Return the notices, other than that the tests' own settings for Docker go unused."""
    return [event.text for event in events if event.type == "notice" and "The sandbox is none" not in event.text]


def saved_contents(home):
    return {content for _, content in state(home / "replaced").values()}


def git_state():
    """Return what git itself says of the repository in the current folder."""
    commands = {
        "head": "git symbolic-ref -q HEAD; git rev-parse -q --verify HEAD",
        "refs": "git for-each-ref --format='%(refname) %(objectname)'",
        "stash": "git stash list --format=%H",
        "index": "git ls-files --stage",
        "commits": "git rev-list --branches --tags",
    }
    script = "set +e; export GIT_DIR=.git; " + "; echo ===; ".join(commands.values())
    return {name: part.splitlines() for name, part in zip(commands, shell(script, False).split("===\n"), strict=True)}
