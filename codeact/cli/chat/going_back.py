"""`/resume` and `/rewind`, which let the user pick an earlier conversation or an earlier turn."""

from codeact.cli import conversations
from codeact.cli.chat.questions import KeyQuestion
from codeact.cli.chat.state import Chat
from codeact.cli.flags import Earlier
from codeact.cli.sentences import ago, counted
from codeact.errors import ConfigError
from codeact.portal import in_thread

_MAX_LISTED = 100
_LISTED_IN_A_PIPE = 10
_WAYS_BACK = {"u": "undo, with the files", "f": "fork, and leave the files", "n": "neither"}


async def resume(chat: Chat, name: str) -> None:
    chosen = name or await _pick_conversation(chat)
    if chosen and await chat.may_stop_jobs("Leave this conversation"):
        await chat.open(Earlier(resume=chosen))


async def rewind(chat: Chat, argument: str) -> None:
    turns = chat.agent.turns
    if argument or chat.screen is None:
        raise ConfigError("/rewind shows a list to pick from, in a terminal. By number, use /undo --to N or /fork N.")
    if not turns:
        chat.say("There is no turn to go back to.")
        return
    rows = [f"{number}. {' '.join(request[:500].split())}" for number, request in enumerate(turns, 1)]
    picked = await chat.screen.pick("Go back to before which message?", rows[::-1])
    if picked is None:
        return
    number = len(turns) - picked
    way = await chat.screen.ask_now(KeyQuestion(f"Back to before turn {number}:", _WAYS_BACK, on_escape="n"))
    if way == "u":
        await chat.undo(number, git=False, force=False)
    elif way == "f" and await chat.may_stop_jobs("Leave this conversation"):
        await (chat.fork(None, number - 1) if number > 1 else chat.open(Earlier()))
    if len(chat.agent.turns) < number:
        chat.screen.give_back(turns[number - 1])


async def _pick_conversation(chat: Chat) -> str | None:
    workspace = chat.agent.workspace
    limit = _MAX_LISTED if chat.screen else _LISTED_IN_A_PIPE
    listings = await in_thread(conversations.listings_in, workspace, limit, chat.agent.conversation)
    if not listings:
        chat.say(f"No other conversation has worked in {workspace}. `codeact history` lists those of every folder.")
        return None
    if chat.screen is None:
        chat.say("\n".join(map(conversations.row_of, listings)))
        return None
    rows = []
    for each in listings:
        state = "" if each.status == "finished" else f"({each.status}) "
        task = " ".join(each.task[:500].split())
        rows.append(f"{ago(each.updated):<11} {counted(each.steps, 'step'):>9}  {state}{task}")
    picked = await chat.screen.pick(f"Conversations in {workspace.name or workspace}", rows)
    return None if picked is None else listings[picked].conversation
