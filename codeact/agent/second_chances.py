"""What follows a reply that the model did not complete."""

from collections.abc import Sequence

from codeact.errors import ModelError
from codeact.events import Ending, Feedback, Reply, ToolResult
from codeact.prompts import render

_MAX_IN_A_ROW = 3
_ERRORS: dict[Ending, str] = {
    "cut": "were cut at their length limit. Raise llm.max_output_tokens",
    "empty": "were empty. Try again, or choose another model",
    "thinking": "held only thinking. Try again, or choose another model",
    "unread_call": "held a call that could not be read. Set llm.tool_calling to text or code, or choose another model",
}


class SecondChances:
    """Tells the model what was wrong with a reply, a few times in a row at most, during one turn."""

    def __init__(self) -> None:
        self._in_a_row = 0
        self._has_acted = False
        self._was_nudged = False
        self._text_beside_calls = ""

    @property
    def may_be_empty(self) -> bool:
        """Tell whether an empty reply would be the model's way to end its turn, and not a fault of the server."""
        return self._has_acted and (not self._was_nudged or bool(self._text_beside_calls))

    def note(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        """Follow a complete reply. What it says beside calls that all succeed may turn out to be its answer."""
        has_failed = any(result.is_error or result.exit_code for result in results)
        self._in_a_row = 0
        self._has_acted = bool(results)
        self._was_nudged = False
        self._text_beside_calls = "" if has_failed else reply.text.strip()

    def after(self, reply: Reply) -> Feedback | str:
        """Return what to tell the model, or its last words if it has stayed silent even when nudged."""
        if reply.ending == "empty" and self._was_nudged:
            return self._text_beside_calls
        self._was_nudged = reply.ending == "empty"
        self._in_a_row += 1
        if not self._was_nudged:
            self._text_beside_calls = ""  # It had more to say or do.
        if self._in_a_row > _MAX_IN_A_ROW:
            raise ModelError(f"The model completed none of {self._in_a_row} replies. They {_ERRORS[reply.ending]}.")
        return Feedback(reason="answer", text=render("incomplete_reply", ending=reply.ending))
