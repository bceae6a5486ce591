"""Puts what an undo did, or would do, into words."""

from pathlib import Path

from codeact.agent.timeline import Timeline
from codeact.agent.undo import UndoRequest, advice_on
from codeact.events import UndoAttempt
from codeact.store.undo.replaced import replaced_in
from codeact.store.undo.report import Report, listed

_MAX_NAMED = 30
_REQUEST_CHARS = 100
_ONLY_COPIES = (
    "The turn may have copied those deleted files into ones that undo deletes. The saved file is then the only copy."
)


def turns(timeline: Timeline, workspace: Path) -> str:
    lines = [
        f"{number:>3}. {' '.join(turn.request.split())[:_REQUEST_CHARS]}"
        for number, turn in enumerate(timeline.turns, 1)
    ]
    lines.append("--to N takes back turn N and all after it." if lines else "There is no turn to take back.")
    if timeline.unfinished:
        lines.append(advice_on(timeline.unfinished))
    if saved := sorted(replaced_in(workspace).glob("*")):
        lines.append("What earlier undos replaced in this workspace is saved in:")
        lines += [f"  {folder}" for folder in saved]
    return "\n".join(lines)


def preview(report: Report, request: UndoRequest, max_named: int | None = None) -> str:
    """List all that would change, or with `max_named` that many paths of each kind."""
    lines = [f"This would {'roll back' if report.is_rollback else 'take back'} {_subject(report, request)}."]
    moved_back = report.moved_back
    for label, names in (("Restore", report.restored), ("Delete", report.deleted), ("Move back", moved_back)):
        shown = names[:max_named]
        lines += [f"  {label} {name}" for name in shown]
        if len(shown) < len(names):
            lines.append(f"  {label} {len(names) - len(shown):,} more, which --dry-run lists")
    lines += [f"  git, afterwards: {sentence}" for sentence in report.git_restored]
    if len(lines) == 1:
        lines.append("  No file would change.")
    lines += _leftovers(report, "It would not take back:")
    if report.has_more_for_git:
        lines.append("--git would also take back the new commits and refs, and a switch of branch.")
    lines += report.warnings
    if (edited := report.overridden + report.edited_meanwhile) and not report.refusal:
        lines.append(f"It would replace later changes to {listed(edited)}.")
    if report.may_hold_only_copies:
        lines.append(_ONLY_COPIES)
    if report.refusal:
        lines.append(f"It would refuse: {report.refusal}")
    return "\n".join(lines)


def outcome(report: Report, request: UndoRequest) -> str:
    lines = [_headline(report, request)]
    for label, names in (("Restored", report.restored), ("Deleted", report.deleted), ("Moved back", report.moved_back)):
        if names:
            more = f", and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
            lines.append(f"{label}: {', '.join(names[:_MAX_NAMED])}{more}")
    lines += [f"git: {sentence}" for sentence in report.git_restored]
    if report.failures:
        lines += ["Failed:", *(f"  {each}" for each in report.failures)]
    lines += _leftovers(report, "Not taken back:")
    if report.has_more_for_git and not report.failures:
        lines.append("To take back the new commits and refs too, run `codeact undo --git` or /undo --git now.")
    lines += report.warnings
    if report.overridden:
        lines.append(f"It replaced later changes to {listed(report.overridden)}.")
    if report.edited_meanwhile:
        lines.append(
            f"Your changes to {listed(report.edited_meanwhile)} came while it was unfinished. "
            "They are among the saved files, and neither a redo nor an undo brings them back."
        )
    if report.saved_in:
        lines.append(f"What was replaced or deleted is saved in {', '.join(map(str, report.saved_in))}")
    if report.may_hold_only_copies:
        lines.append(_ONLY_COPIES)
    return "\n".join(lines)


def with_advice(error: str, unfinished: UndoAttempt | None) -> str:
    """Add to an error that an undo is unfinished, if one is."""
    if unfinished is None:
        return error
    return f"{error} {advice_on(unfinished)}"


def _headline(report: Report, request: UndoRequest) -> str:
    subject = _subject(report, request)
    subject = subject[0].upper() + subject[1:]
    verb = "rolled back" if report.is_rollback else "taken back"
    was = "were" if report.turns > 1 and not (request.is_redo or report.is_rollback) else "was"
    if report.failures:
        return f"{subject} {was} only partly {verb}."
    exceptions = ""
    if report.left or report.git_kept:
        exceptions = ", except for what is named below" if report.changes_something else " in the conversation only"
    way_back = "" if request.is_redo or report.is_rollback else " /redo or --redo brings it back."
    return f"{subject} {was} {verb}{exceptions}.{way_back}"


def _subject(report: Report, request: UndoRequest) -> str:
    if report.is_rollback:
        return "the unfinished undo" if request.is_redo else "the unfinished redo"
    if request.is_redo:
        return "the undo"
    if report.turns == 0:
        return "what the last undo left of git"
    return "the last turn" if report.turns == 1 else f"the last {report.turns} turns"


def _leftovers(report: Report, heading: str) -> list[str]:
    lines = [*(f"  git: {sentence}" for sentence in report.git_kept), *(f"  {each}" for each in report.left)]
    return [heading, *lines] if lines else []
