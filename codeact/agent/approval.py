"""Asks for the user's approval of the calls that need it, and records the question and the answer."""

from collections.abc import Awaitable, Callable
from typing import Literal

from codeact.approval_rules import allows_read_only, covers
from codeact.config.schema import Settings
from codeact.errors import Denied
from codeact.events import Approval, Call, Notice
from codeact.portal import call_users_code
from codeact.tools.scope import Scope

Approve = Callable[[Call], bool | str | Awaitable[bool | str]]
"""True allows the call. False denies it, and so does text, which is the reason."""


class Approver:
    """Decides on one conversation's calls, by its rules or else by asking."""

    def __init__(self, settings: Settings, ask: Approve | None) -> None:
        self.rules = set(settings.security.allow)
        self._ask = ask
        self._allow_read_only = allows_read_only(settings)
        is_on = settings.security.confirmation_mode
        self.is_on = (ask is not None or not settings.sandbox.is_isolated) if is_on is None else is_on

    async def __call__(self, call: Call, scope: Scope) -> None:
        """Return if the call may run, and raise `Denied` if not."""
        if not self.is_on or covers(self.rules, call, allow_read_only=self._allow_read_only):
            return
        if self._ask is None:
            advice = "List it in security.allow, or set security.confirmation_mode=false."
            scope.record(Notice(text=f"Denied {call.name}: it needs approval, and nobody can be asked. {advice}"))
            _record_answer(call, scope, "denied")
            raise Denied("Not run: this needs the user's approval, and nobody can be asked. Say what you need.")
        scope.record(Approval(**vars(call), state="asked", parent=scope.parent))
        await scope.hooks.delivered()  # A front end has shown all that led to the question.
        answer = await call_users_code(self._ask, call)
        if answer is True:
            _record_answer(call, scope, "allowed")
            return
        reason = answer if isinstance(answer, str) else ""
        _record_answer(call, scope, "denied", reason)
        raise Denied(f"Not run: the user denied it. They say: {reason}" if reason else "Not run: the user denied it.")


def _record_answer(call: Call, scope: Scope, state: Literal["allowed", "denied"], reason: str = "") -> None:
    scope.record(Approval(id=call.id, name=call.name, arguments={}, state=state, reason=reason, parent=scope.parent))
