"""Commands and their flags. Each imports its work when it runs, so that `--help` is quick."""

import atexit
import contextlib
import difflib
import gc
import os
import signal
import sys
from typing import Annotated, Literal

import typer

from codeact.cli.flags import Earlier, Flags, with_flags
from codeact.cli.streams import make_streams_safe
from codeact.errors import CodeactError, ConfigError
from codeact.system import refuse_windows

app = typer.Typer(
    name="codeact",
    help="An agent that does its work by running code in a sandbox. "
    "With no command, it starts a conversation: see `codeact chat --help`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Attach = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Give the model an image or a file; may be repeated.")
]
Dash = Annotated[str | None, typer.Argument(metavar="[-]", help="Attach what comes on stdin.", show_default=False)]
Continue = Annotated[bool, typer.Option("--continue", "-c", help="Short for --resume last.")]
Resume = Annotated[str | None, typer.Option(metavar="ID|last", help="Go on with a conversation.")]
Fork = Annotated[str | None, typer.Option(metavar="ID|last", help="Begin a new conversation from that one's history.")]
ForkTurn = Annotated[int | None, typer.Option(metavar="N", help="Fork from the end of turn N.")]
ForkWorkspace = Annotated[str | None, typer.Option(metavar="DIR", help="Fork into a copy in this new folder.")]


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        import importlib.metadata

        print(f"codeact {importlib.metadata.version('codeact')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
@with_flags
def chat(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="The first message.")] = None,
    dash: Dash = None,
    continues: Continue = False,
    resume: Resume = None,
    fork: Fork = None,
    fork_turn: ForkTurn = None,
    fork_workspace: ForkWorkspace = None,
    attach: Attach = None,
) -> None:
    """Talk with the agent. The word `chat` may be left out."""
    from codeact.cli.chat.start import chat

    earlier = Earlier(_resumed(resume, continues), fork, fork_turn, fork_workspace)
    raise typer.Exit(chat(flags, task, earlier, attach or [], dash))


@app.command()
@with_flags
def run(
    flags: Flags,
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="What to do; - reads it from stdin.")] = None,
    dash: Dash = None,
    continues: Continue = False,
    file: Annotated[str | None, typer.Option(metavar="FILE", help="Read the task from this file.")] = None,
    resume: Resume = None,
    fork: Fork = None,
    fork_turn: ForkTurn = None,
    fork_workspace: ForkWorkspace = None,
    attach: Attach = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON event a line to stdout.")] = False,
) -> None:
    """Do a task, without asking anything.

    Progress goes to stderr and the answer to stdout. Exit status: 0 finished, 1 error,
    2 bad usage or settings, 3 at a limit or stuck, 4 the check failed, 130 interrupted.
    """
    from codeact.cli.run import run_task

    earlier = Earlier(_resumed(resume, continues), fork, fork_turn, fork_workspace)
    raise typer.Exit(run_task(flags, task, file, earlier, attach or [], dash, as_json))


def _resumed(resume: str | None, continues: bool) -> str | None:
    if continues and resume not in (None, "last"):
        raise ConfigError("There is both --continue and --resume. Give one of them.")
    return "last" if continues else resume


@app.command()
@with_flags
def mcp(flags: Flags, resume: Resume = None) -> None:
    """Serve the shell, kernel, editor and browser to an MCP client, on stdio. It needs no model."""
    from codeact.extras import import_extra

    import_extra("codeact.cli.mcp.server", "mcp").serve(flags, resume)


@app.command()
@with_flags
def acp(flags: Flags) -> None:
    """Serve the agent to an editor, with the Agent Client Protocol on stdio."""
    from codeact.extras import import_extra

    import_extra("codeact.cli.acp.server", "acp").serve(flags)


@app.command()
def history(
    limit: Annotated[int, typer.Option(metavar="N", min=0, help="How many to list; 0 is all.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object a line.")] = False,
) -> None:
    """List conversations, the newest first."""
    from codeact.cli.conversations import show_history

    show_history(limit, as_json)


@app.command()
def export(
    conversation: Annotated[str, typer.Argument(metavar="ID|last", help="From `codeact history`.")],
    format: Annotated[
        Literal["html", "md", "ipynb", "atif"] | None, typer.Option(help="Else by the file's suffix, or html.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Else stdout.")] = None,
) -> None:
    """Write a conversation as a web page, Markdown, a notebook or an ATIF trajectory."""
    from codeact.cli.conversations import export_conversation

    export_conversation(conversation, format, output)


@app.command()
def diff(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help="Else the last one here.")] = None,
    all_turns: Annotated[bool, typer.Option("--all", help="What the whole conversation changed.")] = False,
) -> None:
    """Show what the last turn changed in the workspace."""
    from codeact.cli.undo import show_diff

    show_diff(conversation, all_turns)


@app.command()
def undo(
    conversation: Annotated[str | None, typer.Argument(metavar="ID", help="Else the last one here.")] = None,
    redo: Annotated[bool, typer.Option("--redo", help="Take back the last undo.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also where a file has changed again since.")] = False,
    git: Annotated[bool, typer.Option("--git", help="Also move HEAD and the refs back, past new commits.")] = False,
    to: Annotated[int | None, typer.Option(metavar="N", help="Take back turn N and all after it.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would change.")] = False,
    lists: Annotated[bool, typer.Option("--list", help="List the turns, and what earlier undos saved.")] = False,
) -> None:
    """Take back the last turn: its changes to the workspace, and its part of the conversation.

    Whatever it replaces is saved first. Exit status 1 means that it refused, or is unfinished and can be run again.
    """
    from codeact.agent.undo import UndoRequest
    from codeact.cli.undo import list_turns, preview_undo, undo_turn

    if redo and to is not None:
        raise ConfigError(
            "There is both --redo and --to. --redo takes back the whole of the last undo, so give it alone."
        )
    request = UndoRequest(is_redo=redo, force=force, with_git=git, to_turn=to)
    if lists:
        list_turns(conversation)
    elif dry_run:
        preview_undo(conversation, request)
    else:
        raise typer.Exit(undo_turn(conversation, request))


@app.command()
def clean(
    images: Annotated[bool, typer.Option("--images", help="Remove the images that codeact built.")] = False,
    sandboxes: Annotated[bool, typer.Option("--sandboxes", help="Remove the kept sandboxes.")] = False,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Remove the checkpoints; undo needs them.")
    ] = False,
    replaced: Annotated[
        bool, typer.Option("--replaced", help="Remove the files that undo saved; some may be only copies.")
    ] = False,
    attempts: Annotated[bool, typer.Option("--attempts", help="Remove the copies that attempts left.")] = False,
    variables: Annotated[bool, typer.Option("--variables", help="Remove the kernels' saved variables.")] = False,
    workspace: Annotated[str | None, typer.Option(metavar="DIR", help="Only what belongs to this folder.")] = None,
) -> None:
    """Show what codeact keeps on disk, such as images and checkpoints, and remove what you pick.

    With no flag it asks in a terminal, and only shows in a pipe. What a running sandbox uses stays.
    """
    from codeact.cli.clean import clean_up

    chosen = {"image": images, "sandbox": sandboxes, "checkpoints": checkpoints, "replaced": replaced}
    chosen |= {"attempts": attempts, "variables": variables}
    raise typer.Exit(clean_up([kind for kind, is_chosen in chosen.items() if is_chosen], workspace))


@app.command("eval")
@with_flags
def evaluate(
    flags: Flags,
    benchmark: Annotated[
        str,
        typer.Argument(
            metavar="BENCHMARK", help="swebench, tasks, humaneval, gsm8k, miniwob, tooluse, everyday, or a .py file."
        ),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="Where results go. What is done there is skipped.")],
    more_ids: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    data: Annotated[str | None, typer.Option(metavar="PATH", help="The tasks; else from their usual source.")] = None,
    workers: Annotated[int, typer.Option(metavar="N", min=1, help="How many tasks run at once.")] = 1,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first tasks.")] = None,
    ids: Annotated[list[str] | None, typer.Option(metavar="ID...", help="Only these tasks.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=1, help="For the agent, on each task.")
    ] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    oracle: Annotated[bool, typer.Option("--oracle", help="Submit the reference solutions, with no model.")] = False,
    noop: Annotated[bool, typer.Option("--noop", help="Submit nothing, with no model.")] = False,
) -> None:
    """Run a benchmark. Exit status 1 means that some task met an error of infrastructure."""
    from codeact.extras import import_evaluation

    if oracle and noop:
        raise ConfigError("There is both --oracle and --noop. Give one of them.")
    chosen = [name for each in (*(ids or ()), *(more_ids or ())) for name in each.split(",") if name]
    mode = "agent"
    if oracle:
        mode = "oracle"
    elif noop:
        mode = "noop"
    runner = import_evaluation("runner")
    request = runner.Request(benchmark, data, out, chosen, limit, workers, ray, mode, time_limit)
    raise typer.Exit(runner.evaluate(request, flags.configure()))


@app.command()
def compare(
    first: Annotated[str, typer.Argument(metavar="DIR", help="One run of `codeact eval`.")],
    second: Annotated[str, typer.Argument(metavar="DIR", help="Another.")],
) -> None:
    """Compare two runs of a benchmark, task by task."""
    from codeact.console import write_line
    from codeact.extras import import_evaluation

    write_line(import_evaluation("statistics").comparison(first, second))


@app.command()
def generate(
    name: Annotated[str | None, typer.Option(metavar="N", help="The app's name.")] = None,
    description: Annotated[str | None, typer.Option(metavar="D", help="What it is for.")] = None,
    outdir: Annotated[str | None, typer.Option(metavar="O", help="Where its folder goes.")] = None,
) -> None:
    """Write a project that holds a planned app, with a test and a web page."""
    from codeact.cli.generate import generate_project

    generate_project(name, description, outdir)


@app.command()
@with_flags
def config(flags: Flags) -> None:
    """Show every setting, and where its value comes from."""
    from codeact.cli.inspect import show_config

    show_config(flags.configure())


@app.command()
@with_flags
def tools(
    flags: Flags, as_json: Annotated[bool, typer.Option("--json", help="Give their JSON schemas.")] = False
) -> None:
    """Show the tools as the model sees them."""
    from codeact.cli.inspect import show_tools

    show_tools(flags.configure(), as_json)


@app.command()
@with_flags
def doctor(
    flags: Flags,
    live: Annotated[
        bool, typer.Option("--live", help="Also have the model make one call, which costs tokens.")
    ] = False,
) -> None:
    """Say what is missing, and how to mend it."""
    from codeact.cli.doctor import examine

    raise typer.Exit(0 if examine(flags.configure(), live) else 1)


@app.command()
@with_flags
def login(flags: Flags, server: Annotated[str, typer.Argument(metavar="SERVER", help="Its name.")]) -> None:
    """Log in to an MCP server in the browser."""
    from codeact.cli.login import log_in_to

    log_in_to(server, flags.configure())


@app.command()
@with_flags
def logout(flags: Flags, server: Annotated[str, typer.Argument(metavar="SERVER", help="Its name.")]) -> None:
    """Delete the token that `login` stored for an MCP server."""
    from codeact.cli.login import log_out_of

    log_out_of(server, flags.configure())


def _with_command(arguments: list[str]) -> list[str]:
    """`codeact "task"` means `codeact chat "task"`, but a misspelt command must not become a task."""
    names = [each.name or getattr(each.callback, "__name__", "") for each in app.registered_commands]
    first = arguments[0] if arguments else ""
    if first in (*names, "-h", "--help", "-V", "--version", "--install-completion", "--show-completion"):
        return arguments
    if first.isalpha() and (close := difflib.get_close_matches(first, names, n=1, cutoff=0.8)):
        raise ConfigError(
            f"There is no command {first}. Did you mean {close[0]}? For a task, write: codeact chat {first}"
        )
    if arguments[-1:] == ["--resume"] and first.startswith("-"):  # With no id and no task, the user picks one.
        return ["chat", *arguments[:-1], "/resume"]
    return ["chat", *arguments]


def _say_error(message: str) -> None:
    from codeact.console import say_error

    say_error(message)


def main() -> None:
    gc.set_threshold(100_000)  # Imports make a million lasting objects, and collecting meanwhile takes a second.
    stdout, stderr = make_streams_safe()

    def end_soon(*_: object) -> None:
        stdout.stop_waiting_soon()
        stderr.stop_waiting_soon()
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, end_soon)
    status = 0
    try:
        refuse_windows()
        app(_with_command(sys.argv[1:]), prog_name="codeact")
    except SystemExit as request:
        status = int(request.code or 0)
    except CodeactError as error:
        _say_error(str(error))
        status = 2 if isinstance(error, ConfigError) else 1
    # Tracers and the user's tools may have something to flush.
    atexit._run_exitfuncs()  # noqa: SLF001
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, KeyboardInterrupt):
            stream.flush()
    if stdout.error:
        _say_error(f"The output could not be written: {stdout.error.strerror}. Send it somewhere else.")
        status = status or 1
    os._exit(status)  # All is closed by now, and tearing litellm down would take another second.
