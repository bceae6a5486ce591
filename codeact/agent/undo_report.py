"""`UndoReport`, what a program is told of an undo or a redo."""

from pathlib import Path

from codeact.agent import undo_text
from codeact.agent.undo import UndoRequest
from codeact.store.undo.report import Report


class UndoReport:
    """What an undo or a redo did, or in a dry run would do. As a string, it is what the terminal prints."""

    def __init__(self, report: Report, request: UndoRequest, is_dry_run: bool) -> None:
        self._report = report
        self._request = request
        self._is_dry_run = is_dry_run

    @property
    def restored(self) -> list[str]:
        """Return the paths that get their earlier content back."""
        return list(self._report.restored)

    @property
    def deleted(self) -> list[str]:
        """Return the paths that are removed, because they did not exist before."""
        return list(self._report.deleted)

    @property
    def left(self) -> list[str]:
        """Return a line on each change that is not taken back, with the reason."""
        return [*self._report.git_kept, *self._report.left]

    @property
    def warnings(self) -> list[str]:
        """Return what else the user should know, such as that a program has a replaced file open."""
        return list(self._report.warnings)

    @property
    def saved_in(self) -> list[Path]:
        """Return the folders that hold the files which were replaced or deleted."""
        return list(self._report.saved_in)

    @property
    def refusal(self) -> str | None:
        """Return why a dry run would not go ahead without `force`, if so."""
        return self._report.refusal

    @property
    def has_more_for_git(self) -> bool:
        """Tell whether `git=True` would also take back commits, refs or a switch of branch."""
        return self._report.has_more_for_git

    def describe(self, max_paths: int | None = None) -> str:
        """Put it into words. A dry run lists every path, or `max_paths` of each kind."""
        if self._is_dry_run:
            return undo_text.preview(self._report, self._request, max_paths)
        return undo_text.outcome(self._report, self._request)

    def __repr__(self) -> str:
        return f"UndoReport(restored={self.restored}, deleted={self.deleted}, left={self.left})"

    def __str__(self) -> str:
        return self.describe()
