"""Asks the user whether a call may run."""

from rich.text import Text

from codeact import Agent, Sandbox
from codeact.actions import FileAccess, Patch
from codeact.approval_rules import allows_read_only, rules_for
from codeact.builtin.catalog import action_of, summary_of
from codeact.cli.allowing import allow_always
from codeact.cli.chat.questions import KeyQuestion, TextQuestion
from codeact.cli.chat.screen import Screen
from codeact.cli.diff_display import changed_lines, diff_text, patch_text, paths_written_anew, unnumbered_text
from codeact.cli.display import plain
from codeact.cli.view import View
from codeact.diffs import lines_of, unified_diff
from codeact.errors import ToolError
from codeact.events import Call
from codeact.masking import Masker

_CHOICES = {"y": "yes", "a": "always", "n": "no", "r": "no, with a reason"}
_FOLLOW_UPS = {"r": TextQuestion("Tell the model why not:")}
_NO_ALWAYS = {"always": "No rule can cover this command. Press y or n."}


async def ask_user(call: Call, agent: Agent[str], screen: Screen, view: View) -> bool | str:
    """Return True to allow the call, and else False or the user's reason."""
    rules = rules_for(call, allow_read_only=allows_read_only(agent.settings))
    change = await _change_by(call, agent)
    choices = {key: meaning for key, meaning in _CHOICES.items() if rules or key != "a"}
    prompt = "Allow?" if view.calls.is_alone(call) else f"Allow this? {summary_of(call)}"
    question = KeyQuestion(prompt, choices, follow_ups=_FOLLOW_UPS, refusals={} if rules else _NO_ALWAYS)
    answer = await screen.ask_key(question, lambda: view.calls.show_for_approval(call, change))
    key, _, reason = answer.partition(" ")
    if key == "a":
        view.say(allow_always(rules, agent), "dim")
    return key in ("y", "a") or reason.strip() or False


async def _change_by(call: Call, agent: Agent[str]) -> Text:
    """Return what the call would do to files, with what it would overwrite, since its own text does not show that."""
    action = action_of(call)
    if isinstance(action, Patch):
        overwritten = [path for path in paths_written_anew(action.text) if await _exists(path, agent.sandbox)]
        return Text("\n").join([patch_text(action.text), *map(_warning_about, overwritten)])
    if not isinstance(action, FileAccess):
        return Text()
    if action.diff is not None:
        return diff_text(action.diff, names_files=False)
    try:
        old = await agent.sandbox.aread_file(action.path) or ""
    except ToolError:
        warnings = [_warning_about(action.path)] if action.replaces_file else []
        return Text("\n").join([unnumbered_text(changed_lines(action)), *warnings])
    new = action.applied_to(old)
    if new is None:
        return unnumbered_text(changed_lines(action))
    mask = Masker(agent.settings).masked
    return diff_text("\n".join(unified_diff(lines_of(mask(old)), lines_of(mask(new)))), names_files=False)


def _warning_about(path: str) -> Text:
    return plain(f"This replaces the existing file {path}.", "bold yellow")


async def _exists(path: str, sandbox: Sandbox) -> bool:
    try:
        return await sandbox.aread_file(path) is not None
    except ToolError:  # It is there, but is not text.
        return True
