"""Shows what a conversation's turns changed, with secrets masked."""

import os
import threading

from codeact.agent.timeline import Timeline
from codeact.agent.undo import NO_CHECKPOINT, spans_of_turns
from codeact.config.schema import Settings
from codeact.errors import StorageError
from codeact.masking import Masker
from codeact.store.checkpoints.recorder import Recorder, Request, explaining
from codeact.store.undo.changes import Span, changed_paths
from codeact.store.undo.diff import diff_lines


def changed_files(span: Span) -> list[str]:
    """Return the files and links that differ within the span, apart from git's own files and caches."""
    paths = []
    for path, change in changed_paths([span]).items():
        entries = [each for each in (change.old, change.new) if each and each.coverage != "cache"]
        if not change.repository and any(each.is_opaque or not each.is_folder for each in entries):
            paths.append(span.after.extent.shown(path))
    return paths


def diff_of_turns(
    timeline: Timeline, recorder: Recorder, settings: Settings, *, all_turns: bool, stop: threading.Event | None = None
) -> list[str]:
    """Return the diff of the last turn, or of every turn that has not been taken back."""
    if not timeline.turns:
        raise StorageError("There is no turn to show.")
    turns = list(timeline.turns) if all_turns else timeline.last_turns()
    unsaved = [number for number, turn in enumerate(turns, 1) if turn.before is None and turn.has_acted]
    if len(unsaved) == len(turns):
        raise StorageError(f"The last turn has no checkpoint: {NO_CHECKPOINT}")
    notes = [f"Turn {number} has no checkpoint, so its changes are not shown." for number in unsaved]
    if not any(turn.before for turn in turns):
        return notes
    with explaining(recorder.store), recorder.store.locked(stop or threading.Event()):
        spans = spans_of_turns(turns, recorder, None)
        if any(turn.before and not turn.after for turn in turns):
            spans = spans_of_turns(turns, recorder, recorder.take(Request(spans[-1].before.extent)))
        listed = [name for span in spans for name in span.before.manifest.secrets]
        secrets = tuple(dict.fromkeys([*settings.sandbox.secrets, *listed]))
        masker = Masker(
            settings.model_copy(update={"sandbox": settings.sandbox.model_copy(update={"secrets": secrets})})
        )
        lines = list(diff_lines(spans, masker.masked))
    if lines and (unset := [name for name in secrets if name not in os.environ]):
        notes.append(f"These secrets are not set here, so their values are not masked: {', '.join(unset)}")
    return notes + lines
