"""`codeact doctor --live`: the model makes one call and reads its result, along the path that a run takes."""

import secrets

from codeact.agent.assembly import ToolsAlone
from codeact.agent.second_chances import SecondChances
from codeact.agent.system_prompt import SandboxFacts, system_prompts
from codeact.config.schema import Settings
from codeact.errors import ModelError
from codeact.events import Event, Listener, Observation, Spend, UserMessage
from codeact.llm.ledger import Ledger
from codeact.llm.model import Model
from codeact.llm.models import Models
from codeact.llm.prompt import Item, Prompt
from codeact.prompts import render
from codeact.text import clipped, dollars

_LEAST_CACHED_TOKENS = 1024  # Hosted caches keep no shorter prompt, and some need four times as much.


async def round_trip(settings: Settings, listener: Listener) -> str:
    """Return a report on the main model. Its call is answered here, so nothing that it writes is run."""
    ledger = Ledger()
    spends: list[Spend] = []

    def record(event: Event) -> None:
        ledger.apply(event)
        listener(event)
        if isinstance(event, Spend):
            spends.append(event)

    model = Models(settings, record, ledger).get(
        None, {"fallbacks": (), "num_retries": min(1, settings.llm.num_retries)}
    )
    toolbox = ToolsAlone(settings).toolbox
    instructions, code_instructions = system_prompts(toolbox, SandboxFacts("/workspace", False, True), guidance="")
    items: list[Item] = [UserMessage(text=render("round_trip"))]
    prompt = Prompt(instructions, items, toolbox.offered_to(model.name), code_instructions)
    await _call_and_answer(model, prompt, items)
    lines = [
        f"{model.name} made a call and read its result, for {dollars(ledger.cost)}",
        f"format: {model.call_format}",
        f"window: {_window(model)}",
        f"caching: {_caching(spends[-1])}",
        f"price: {_price(model, ledger)}",
    ]
    return "\n      ".join(lines)


async def _call_and_answer(model: Model, prompt: Prompt, items: list[Item]) -> None:
    """Add to `items`, which the prompt holds, until the model has given back the number that only a call reveals."""
    number = str(1000 + secrets.randbelow(9000))
    chances = SecondChances()
    has_called = False
    while True:
        reply = await model.reply(prompt)
        if reply.calls or reply.text.strip():
            items.append(reply)
        items += [Observation(id=call.id, name=call.name, output=number) for call in reply.calls]
        if reply.ending != "complete":
            feedback = chances.after(reply)
            assert not isinstance(feedback, str)
            items.append(feedback)
        elif reply.calls and not has_called:
            has_called = True
        elif has_called and number in f"{reply.text} {[call.arguments for call in reply.calls]}":
            return
        else:
            problem = "did not give back its call's result" if has_called else "made no call"
            said = clipped(reply.text, 300)
            raise ModelError(f"{model.name} {problem}. It said: {said!r}. Try another value of llm.tool_calling.")


def _window(model: Model) -> str:
    size = f"{model.window:,} tokens" if model.window else "unknown; set llm.max_input_tokens"
    if not model.context_budget or (model.window and model.window <= model.context_budget):
        return f"{size}; old steps are condensed as the window fills"
    return f"{size}; old steps are condensed past {model.context_budget:,}"


def _caching(last: Spend) -> str:
    usage = last.usage
    if usage.cache_read_tokens:
        return f"works; {usage.cache_read_tokens:,} of the last request's {usage.input_tokens:,} tokens came from it"
    reason = "it was too short" if usage.input_tokens < _LEAST_CACHED_TOKENS else "some providers need a longer one"
    return f"no hit was reported for a request of {usage.input_tokens:,} tokens ({reason})"


def _price(model: Model, ledger: Ledger) -> str:
    if prices := model.prices:
        return f"${prices[0] * 1e6:g} a million tokens of input, ${prices[1] * 1e6:g} of output"
    if ledger.cost is None:
        return "unknown, so --max-cost cannot hold; set llm.input_cost_per_token and llm.output_cost_per_token"
    return "as the server reports it" if ledger.cost else "free"
