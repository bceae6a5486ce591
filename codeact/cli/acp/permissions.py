"""Has the editor ask the user whether a call may run."""

from typing import Literal

from acp import Client, RequestError, schema
from pydantic import ValidationError

from codeact.cli.acp import markdown

Choice = Literal["allow", "always", "deny", "cancel", "unasked"]


async def ask(client: Client, session_id: str, call: schema.ToolCallUpdate, rules: list[str]) -> Choice:
    """`rules` are what "always" would allow, so without any it is not offered. An unknown answer denies the call."""
    options = [schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once")]
    if rules:
        name = markdown.title(f"Always allow {'; '.join(rules)}")
        options.append(schema.PermissionOption(option_id="always", name=name, kind="allow_always"))
    options.append(schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"))
    try:
        answer = await client.request_permission(session_id=session_id, tool_call=call, options=options)
    except (RequestError, ValidationError, ConnectionError):
        return "unasked"
    if not isinstance(answer.outcome, schema.AllowedOutcome):
        return "cancel"
    if answer.outcome.option_id == "always" and rules:
        return "always"
    return "allow" if answer.outcome.option_id == "allow" else "deny"
