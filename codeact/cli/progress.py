"""Shows a headless run's events on stderr."""

import json
from collections import Counter

from rich.status import Status
from rich.text import Text

from codeact.cli.console import progress_console, say, say_error, say_warning
from codeact.events import (
    Condensed,
    Delta,
    Event,
    Feedback,
    MicroagentFired,
    Notice,
    Observation,
    Progress,
    Reply,
    Result,
    Start,
    ToolCall,
)
from codeact.text import inert

_SHOWN_LINES = 12
_SHOWN_WIDTH = 300
_PROMPTS = {
    "execute_bash": ("$ ", "command"),
    "execute_ipython_cell": (">>> ", "code"),
    "think": ("think: ", "thought"),
}


class ProgressView:
    def __init__(self) -> None:
        self._status = Status("", console=progress_console)
        self._draft = ""
        self._inner_calls = Counter[str]()

    def show(self, event: Event) -> None:
        if isinstance(event, ToolCall | Observation) and event.parent:  # A loop can make thousands.
            self._inner_calls[event.name] += isinstance(event, ToolCall)
            return
        if isinstance(event, Observation) and self._inner_calls:
            say("  called " + ", ".join(f"{name} ({count})" for name, count in self._inner_calls.items()), "dim")
            self._inner_calls.clear()
        if isinstance(event, Delta):
            self._draft = (self._draft + event.text)[-_SHOWN_WIDTH:]
            self._spin(" ".join(self._draft.split())[-max(10, progress_console.width - 4) :])
            return
        if isinstance(event, Progress) and progress_console.is_terminal:
            self._spin(event.text)
            return
        self.close()
        match event:
            case Progress():
                say(event.text)
            case Notice(level="warning"):
                say_warning(event.text)
            case Notice():
                say(event.text)
            case Feedback(reason="loop" | "answer"):
                say(f"To the model: {event.text}", "yellow")
            case Condensed():
                say(
                    "Condensed: older steps were summarised."
                    if event.summary
                    else "Condensed: bulky results were cut.",
                    "dim",
                )
            case MicroagentFired():
                say(f"Microagent: {event.name}", "dim")
            case Start():
                say(f"Model {event.model}, sandbox {event.sandbox}, workspace {event.workspace}", "dim")
            case Reply() if event.calls and event.text.strip():
                say(event.text.strip())
            case ToolCall() if event.name != "finish":
                say(_folded(_described(event)), "bold")
            case Observation() if event.is_error or event.name not in ("think", "finish"):
                say(_folded(event.text), "red" if event.is_error else "dim")
                for image in event.images:
                    say(f"Image saved: {image.path}")
            case Result():
                _show_result(event)

    def close(self) -> None:
        self._draft = ""
        self._status.stop()

    def _spin(self, text: str) -> None:
        if progress_console.is_terminal:
            self._status.update(Text(inert(text), style="dim", no_wrap=True, overflow="ellipsis"))
            self._status.start()


def _described(call: ToolCall) -> str:
    if isinstance(call.arguments, dict) and call.name in _PROMPTS:
        prompt, argument = _PROMPTS[call.name]
        return f"{prompt}{call.arguments.get(argument, '')}"
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _folded(text: str) -> str:
    lines, half = text.split("\n"), _SHOWN_LINES // 2
    if len(lines) > _SHOWN_LINES + 1:
        lines[half:-half] = [f"... {len(lines) - _SHOWN_LINES} more lines"]
    return "\n".join(line if len(line) <= _SHOWN_WIDTH else f"{line[:_SHOWN_WIDTH]}..." for line in lines)


def _show_result(result: Result) -> None:
    if result.error:
        (say_error if result.status == "error" else say)(result.error)
    if result.steps:
        cost = "cost unknown" if result.cost is None else f"${result.cost:.4f}"
        tokens = result.usage.input_tokens + result.usage.output_tokens
        steps = f"{result.steps} step{'s' * (result.steps != 1)}"
        say(f"{steps}, {tokens:,} tokens, {cost}; conversation {result.conversation}", "dim")
    if result.steps and result.status != "finished":
        say(f"To go on: codeact run --resume {result.conversation}", "dim")
