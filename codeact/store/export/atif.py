"""ATIF, the trajectory format of the Harbor framework."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from codeact.errors import ConfigError
from codeact.events import Usage
from codeact.store.export.transcript import Remark, Step, Transcript


def write(transcript: Transcript) -> str:
    start = transcript.start
    listing = transcript.listing
    if not transcript.entries:
        raise ConfigError(f"The conversation {listing.conversation} is empty, and a trajectory needs a step.")
    steps = [{"source": "system", "message": start.instructions}] if start else []
    for entry in transcript.entries:
        if isinstance(entry, Step):
            steps.append(_step(entry))
        elif entry.kind != "guidance":  # That line is for a person. The model never saw it.
            steps.append(_remark(entry))
    usage = sum((spend.usage for spend in transcript.spends), Usage())
    trajectory = {
        "schema_version": "ATIF-v1.8",
        "session_id": listing.conversation,
        "agent": {"name": "codeact", "version": version("codeact"), "model_name": start and start.model},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {f"total_{key}": value for key, value in _metrics(usage, listing.cost).items()}
        | {"total_steps": len(steps)},
    }
    return json.dumps(trajectory, indent=2) + "\n"


def _remark(remark: Remark) -> dict[str, Any]:
    source = {"user": "user", "answer": "agent"}.get(remark.kind, "system")
    fields: dict[str, Any] = {"timestamp": _timestamp(remark.time), "source": source, "message": remark.text}
    if source == "agent":
        fields["llm_call_count"] = 0  # The answer repeats what an earlier step gave to `finish`.
    return fields


def _step(step: Step) -> dict[str, Any]:
    reply = step.reply
    fields: dict[str, Any] = {
        "timestamp": _timestamp(reply.time),
        "source": "agent",
        "model_name": reply.model,
        "message": reply.text,
        "llm_call_count": 1,
    }
    if reasoning := reply.verbatim.get("reasoning_content"):
        fields["reasoning_content"] = reasoning
    if step.spend:
        fields["metrics"] = _metrics(step.spend.usage, step.spend.cost)
    if reply.calls:
        fields["tool_calls"] = [
            {
                "tool_call_id": call.id,
                "function_name": call.name,
                "arguments": call.arguments if isinstance(call.arguments, dict) else {"unparsed": call.arguments},
            }
            for call in reply.calls
        ]
        fields["observation"] = {
            "results": [{"source_call_id": each.call.id, "content": each.outcome} for each in step.actions]
        }
    return fields


def _metrics(usage: Usage, cost: float | None) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
        "cost_usd": cost,
    }


def _timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()
