"""What the host reads from a call of `apply_patch`."""

from codeact.events import Call
from codeact_worker.protocol.patch_format import ADD, DELETE, parse
from codeact_worker.protocol.result import Refusal


def patch_of(call: Call) -> str | None:
    """Return the call's patch, if that is all it has. A user's tool of this name may take other arguments."""
    if call.name != "apply_patch" or not isinstance(call.arguments, dict) or len(call.arguments) != 1:
        return None
    patch = call.arguments.get("input", call.arguments.get("patch"))
    return patch if isinstance(patch, str) else None


def paths_written_anew(patch: str) -> list[str]:
    """Return the paths at which the patch would replace an existing file without showing its deletion."""
    try:
        sections = parse(patch)
    except Refusal:
        return []
    deleted = {section.path for section in sections if section.action == DELETE}
    paths = (section.path if section.action == ADD else section.destination for section in sections)
    return [path for path in dict.fromkeys(paths) if path and path not in deleted]
