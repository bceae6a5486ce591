"""Shows a running app as a live tree in the terminal."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from rich.console import Console
from rich.live import Live
from rich.text import Text
from rich.tree import Tree

from codeact.planning.models import FinalResult, Plan, Step, StepResult, Update
from codeact.planning.references import replaced
from codeact.text import as_json, as_text, inert

T = TypeVar("T")

_SHOWN_CHARS = 400


def watch(run: Iterable[Update[T]]) -> T:
    """Draw the plan and its steps on stderr as they come, and return the app's output."""
    view = _View()
    console = Console(file=sys.stderr)
    with Live(view, console=console, redirect_stdout=False, transient=True, refresh_per_second=10):
        for update in run:
            if isinstance(update, StepResult):
                view.results[update.index] = update
            elif isinstance(update, FinalResult):
                view.output = update.result
            else:
                view.plan = update.result
    console.print(view)
    output: T = view.output
    return output


class _View:
    """The state of a run so far, which Rich draws as a tree."""

    def __init__(self) -> None:
        self.plan = Plan(rationale="", steps=[])
        self.results: dict[int, StepResult] = {}
        self.output: Any = None

    def __rich__(self) -> Tree:
        tree = Tree(Text(inert(str(self.plan.rationale or "Planning")), style="bold"), guide_style="dim")
        for index, step in enumerate(self.plan.steps):
            done = self.results.get(index)
            if done is None or done.step != step:
                tree.add(_line(f"… {index} {_call(step)}", "dim"))
            elif done.error is None:
                tree.add(_line(f"✓ {index} {_call(step)}", "green")).add(_line(as_text(done.result, _SHOWN_CHARS), ""))
            else:
                tree.add(_line(f"✗ {index} {_call(step)}", "red")).add(_line(done.error, "red"))
        return tree


def _call(step: Step) -> str:
    arguments = replaced(step.tool_call.model_extra, lambda each: ".".join([f"step {each.step}", *each.field]))
    return f"{step.tool_call.type}({', '.join(f'{key}={as_json(value)}' for key, value in arguments.items())})"


def _line(text: str, style: str) -> Text:
    return Text(inert(" ".join(text[:_SHOWN_CHARS].split())), style=style, no_wrap=True, overflow="ellipsis")
