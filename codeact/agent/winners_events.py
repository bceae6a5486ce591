"""Puts the steps of a winning attempt into the conversation, also if a kill has come between its files and that."""

from collections.abc import Iterator
from pathlib import Path

from codeact.agent.conversation import Conversation
from codeact.events import (
    Approval,
    Attempt,
    Checkpoint,
    Event,
    Fork,
    Notice,
    Result,
    Spend,
    Start,
    Undo,
    UserMessage,
    VariablesSaved,
)
from codeact.store.copies.attempts import has_landed
from codeact.store.log import Log

# The conversation has its own of these, or has got those of every attempt already.
_NOT_TAKEN = (Start, Checkpoint, Result, Approval, Notice, Spend)
_ADOPTED = "The last run was killed, but attempt {} had passed, and its changes are in the workspace."


def events_to_take(winner: Log, log: Log) -> list[Event]:
    """Return the winner's own events, after giving the conversation's log the files that they name. This blocks."""
    events = list(winner.read())
    forked_at = max(index for index, event in enumerate(events) if isinstance(event, Fork))
    own: list[Event] = [event for event in events[forked_at + 1 :] if not isinstance(event, _NOT_TAKEN)]
    for event in own:
        if isinstance(event, VariablesSaved):
            log.variables.take_from(winner.variables, event.parts)
    return own


def adopt_landed_winner(conversation: Conversation) -> list[str]:
    """End a killed turn whose winner has landed, so that nothing is done twice. Return what the user should know."""
    if not conversation.log.last_attempt:
        return []
    unfinished = list(_since_last_result(conversation.stored_events()))
    passed = [each for each in unfinished if isinstance(each, Attempt) and each.state == "passed"]
    has_gone_on = bool(passed) and any(isinstance(each, Start) and each.time > passed[-1].time for each in unfinished)
    if not passed or has_gone_on:
        return []
    attempt = passed[-1]
    winner = conversation.log.of_attempt(attempt.conversation.rpartition(".")[2])
    events = events_to_take(winner, conversation.log)
    taken = {(event.type, event.time) for event in unfinished}
    missing = [event for event in events if (event.type, event.time) not in taken]
    # The steps follow the files, and still tell of them once the copies are gone.
    if len(missing) == len(events) and not has_landed(Path(attempt.workspace)):
        return []
    for event in missing:
        conversation.record(event)
    result = [event for event in winner.read() if isinstance(event, Result)][-1]
    totals = {"conversation": conversation.id, "cost": conversation.ledger.cost, "usage": conversation.ledger.usage}
    conversation.record(result.model_copy(update=totals))
    return [_ADOPTED.format(attempt.number)]


def _since_last_result(events: list[Event]) -> Iterator[Event]:
    """Yield the events of a turn that has neither ended nor been taken back, with the newest first."""
    for event in reversed(events):
        if isinstance(event, Result | Undo | Fork) or (isinstance(event, UserMessage) and not event.during_turn):
            return
        yield event
