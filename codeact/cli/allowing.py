"""What it means when the user answers "always" to a request for approval."""

from typing import Any

from codeact import Agent
from codeact.config.saving import save
from codeact.errors import ConfigError


def allow_always(rules: list[str], agent: Agent[Any]) -> str:
    """Add the rules, and return what to tell the user.

    An exact command is safe to keep. Permission to run any cell is not, so that ends with the conversation.
    """
    agent.allow(*rules)
    if ":" not in rules[0]:
        return f"{rules[0]} is allowed for the rest of this conversation."
    try:
        return f"Saved in {save('security', {'allow': rules})}: {'; '.join(rules)}"
    except ConfigError as error:
        return str(error)
