"""The names of settings: other spellings, near misses, and which a workspace may set."""

import difflib
from typing import Any

from codeact.config.backends import BACKENDS
from codeact.config.images import is_image_path
from codeact.config.schema import SECTIONS

KEYS = [f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields]
ALIASES = {key.replace("codeact_", ""): key for key in KEYS if key.startswith("agent.codeact_")} | {
    "llm.native_tool_calling": "llm.tool_calling"
}

# These are OpenHands' settings. They resemble ours, but must not be reported as misspellings.
_OPENHANDS_ONLY = {
    "agent.enable_editor",
    "agent.runtime",
    "core.reasoning_effort",
    "core.runtime",
    "core.workspace_mount_path",
    "core.workspace_mount_rewrite",
    "llm.aws_access_key_id",
    "llm.completion_kwargs",
    "llm.retry_multiplier",
    "llm.top_k",
    "mcp.shttp_servers",
    "mcp.sse_servers",
    "mcp.stdio_servers",
    "sandbox.api_key",
    "sandbox.runtime_container_image",
    "sandbox.runtime_extra_build_args",
    "sandbox.use_host_network",
}

# A cloned repository, or the agent, can write the workspace's file. So a key is closed to it unless listed.
_OPEN_TO_WORKSPACE = {
    *(key for key in KEYS if key.startswith(("agent.", "llm."))),
    "core.max_iterations",
    "core.max_budget_per_task",
    "sandbox.timeout",
    "sandbox.quiet_timeout",
    "sandbox.browser_timeout",
    "sandbox.enable_auto_lint",
    "tools.as_functions",
} - {
    *("agent.instructions", "agent.system_prompt"),
    *("agent.check", "agent.attempts", "agent.max_concurrent_attempts"),
    *("llm.api_key", "llm.base_url", "llm.extra_headers", "llm.extra_body"),
}


def normalised(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def split_profile(key: str) -> tuple[str | None, str]:
    """Return the key's profile, if it has one, and the plain key: `llm.fast.model` gives `fast` and `llm.model`."""
    section, *profile, name = key.split(".") if "." in key else ("", key)
    if section == "llm" and profile and f"llm.{profile[0]}" not in _OPENHANDS_ONLY:
        return ".".join(profile), f"llm.{name}"
    return None, key


def is_known(key: str) -> bool:
    return split_profile(key)[1] in KEYS


def variable_name(key: str) -> str:
    return key.removeprefix("core.").replace(".", "_").upper()


def near_miss(key: str) -> str | None:
    """Return the key that was probably meant, if this one is misspelt or under the wrong section."""
    _, key = split_profile(key)
    if key in _OPENHANDS_ONLY:
        return None
    section, _, name = key.rpartition(".")
    sections = difflib.get_close_matches(section, SECTIONS, n=1, cutoff=0.75)
    if section and not sections:
        return None
    everywhere = {known.partition(".")[2]: known for known in [*KEYS, *ALIASES]}
    nearby = {known.partition(".")[2]: known for known in [*KEYS, *ALIASES] if known.partition(".")[0] in sections}
    for candidates, cutoff in ((nearby, 0.78), (everywhere, 0.9)):
        if close := difflib.get_close_matches(name, candidates, n=1, cutoff=cutoff):
            return candidates[close[0]]
    return None


def is_open_to_workspace(key: str, value: Any) -> bool:
    _, key = split_profile(key)
    if key in ("llm.model", "llm.fallbacks"):
        # A local model would load the workspace's files on the host, and a backslash escape could hide its prefix.
        names = [str(each) for each in (value if isinstance(value, list) else [value])]
        return not any("local/" in name or "\\" in name for name in names)
    if key == "sandbox.base_container_image":
        return not is_image_path(str(value))  # A build runs the file's commands with an unfiltered network.
    if key == "sandbox.backend":
        return isinstance(value, str) and value in BACKENDS and BACKENDS[value].is_open_to_workspace
    return key in _OPEN_TO_WORKSPACE or (key, value) in [("sandbox.read_only", True), ("sandbox.network", "none")]
