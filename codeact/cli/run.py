"""`codeact run`."""

import contextlib
import json
import sys
from dataclasses import asdict
from pathlib import Path

from rich.live import Live

from codeact import Agent
from codeact.cli import stdin
from codeact.cli.flags import Earlier, Flags
from codeact.cli.view import View
from codeact.console import progress_console, write_line
from codeact.errors import CodeactError, ConfigError
from codeact.events import Delta, Event, LiveOutput, Notice, Reply, Result, Start, ThinkingDelta
from codeact.text import MAX_TEXT_BYTES, decode_text, read_text

_EXIT_STATUS = {"finished": 0, "error": 1, "limit": 3, "stuck": 3, "failed": 4, "interrupted": 130}
_BAD_USAGE = 2


class _Printer:
    """Shows a run's progress on stderr, and with `--json` writes its events to stdout."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._view = View(progress_console, is_chat=False)
        self._view.activity.set_starting(True)
        self._stdout = sys.stdout
        self.watches_stdin = False
        """Whether to warn of unread input. A slow command before the pipe may write it long after our start."""
        self.result: Result | None = None

    def showing_activity(self) -> contextlib.AbstractContextManager[object]:
        if not progress_console.is_terminal or (self._stdout.isatty() and self._as_json):
            return contextlib.nullcontext()
        return Live(console=progress_console, get_renderable=self._view.live, transient=True, redirect_stdout=False)

    def show(self, event: Event) -> None:
        if self.watches_stdin and isinstance(event, Start | Reply | Result) and stdin.has_unread_input():
            self.watches_stdin = False
            self.show(Notice(text=stdin.UNREAD))
        self._view.show(event)
        if self.result is not None and not isinstance(event, Result):
            return  # The sandbox may have something to say as it closes, but the result is the last event.
        if isinstance(event, Result):
            self.result = event
        if self._as_json and not isinstance(event, Delta | ThinkingDelta | LiveOutput):
            print(json.dumps(event.model_dump(mode="json")), file=self._stdout, flush=True)


def run_task(
    flags: Flags,
    task: str | None,
    file: str | None,
    earlier: Earlier,
    attachments: list[str],
    dash: str | None,
    as_json: bool,
) -> int:
    """Return the exit status."""
    printer = _Printer(as_json)
    try:
        stdin.check_dash(dash)
        if task == "-" and file not in (None, "-"):
            task = None
            dash = "-"
        if dash and "-" in (task, file):
            raise ConfigError("Stdin can be the task or an attachment, but not both. Leave one - out.")
        text = None if earlier.is_given and task is None and file is None else _task_text(task, file)
        printer.watches_stdin = "/dev/stdin" not in (file, *attachments)
        with (
            stdin.saved_stdin() if dash else contextlib.nullcontext() as piped,
            contextlib.redirect_stdout(sys.stderr),  # What a tool prints is no answer.
            Agent(**flags.agent_arguments(), **asdict(earlier), on_event=printer.show) as agent,
            printer.showing_activity(),
        ):
            agent.run(text, attachments=[*attachments, piped] if piped else attachments)
    except CodeactError as error:
        if printer.result is None or printer.result.error != str(error):  # An unusable check has its own result.
            printer.show(Result(status="error", error=str(error), error_kind=error.kind))
        return _BAD_USAGE if isinstance(error, ConfigError) else _EXIT_STATUS["error"]
    except KeyboardInterrupt:
        if printer.result is None:
            printer.show(Result(status="interrupted", error="Interrupted."))
    assert printer.result is not None
    answer = printer.result.answer
    if answer and not as_json:
        write_line(answer if isinstance(answer, str) else json.dumps(answer))
    return _EXIT_STATUS[printer.result.status]


def _task_text(task: str | None, file: str | None) -> str:
    if task is not None and file is not None:
        raise ConfigError("There is both a task and --file. Give one of them.")
    if "-" in (task, file):
        task = decode_text(sys.stdin.buffer.read(MAX_TEXT_BYTES + 1), "The task on stdin")
    elif file is not None:
        task = read_text(Path(file))
    if not task or not task.strip():
        raise ConfigError('The task is empty. Give it as `codeact run "task"`, with --file FILE, or as - on stdin.')
    return task.strip()
