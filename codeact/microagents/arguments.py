"""Fills the words that follow `/name` into a command's text."""

import re
import shlex

from codeact.microagents.files import Microagent

_PLACEHOLDER = re.compile(
    r"""
      \$ARGUMENTS\[(?P<index>\d{1,3})\]
    | (?P<everything> \$ARGUMENTS\b | \$\{ARGUMENTS\} | \{\{\s*args\s*\}\} )
    | (?<!print\ )(?<!\\) \$(?P<position>\d) (?![\w]|[.,]\d)    # This is neither awk's `print $1` nor a price.
    | \$\{input:(?P<copilot>[\w-]+)(?::[^{}]*)?\}
    | \$\{\s*(?P<braced>[\w-]+)\s*\}
    | \{\{\s*(?P<doubled>[\w-]+)\s*\}\}
    | \$(?P<bare>[A-Za-z_]\w*)
    """,
    re.VERBOSE,
)


def filled(microagent: Microagent, rest: str) -> tuple[str, list[str]]:
    """Return the body with its placeholders filled, and the inputs that have no value.

    All are filled in one pass, so a placeholder in the user's own words stays text.
    """
    try:
        words = shlex.split(rest)
    except ValueError:
        words = rest.split()
    values = _values(microagent, words)
    # Claude Code counts from $0 today. Its older commands, and those of Codex and OpenCode, count from $1.
    first = 0 if any(each["position"] == "0" for each in _PLACEHOLDER.finditer(microagent.body)) else 1
    assigned = dict(word.split("=", 1) for word in words if "=" in word)

    def value_of(found: re.Match[str]) -> str:
        if found["everything"]:
            return values.get("args", rest.strip()) if "args" in found[0] else rest.strip()
        if found["index"] or found["position"]:
            index = int(found["index"]) if found["index"] else int(found["position"]) - first
            is_placeholder = found["index"] or microagent.has_positions
            return words[index] if is_placeholder and index < len(words) else found[0]
        if name := found["bare"]:  # Codex fills `$FILE` from `FILE=a.py`. Case counts here, or `path` would take $PATH.
            if not microagent.has_positions:
                return found[0]
            return values.get(name.casefold(), found[0]) if name in microagent.inputs else assigned.get(name, found[0])
        return values.get((found["copilot"] or found["braced"] or found["doubled"]).casefold(), found[0])

    missing = [name for name in microagent.inputs if name.casefold() not in values]
    return _PLACEHOLDER.sub(value_of, microagent.body), missing


def _values(microagent: Microagent, words: list[str]) -> dict[str, str]:
    """Return the value of each input that has one.

    A value is given as `name=value`, or else in the order of the inputs, the last of which takes all that remains.
    """
    defaults = {name.casefold(): default for name, default in microagent.inputs.items()}
    values = {}
    unnamed = []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name.casefold() in defaults:
            values[name.casefold()] = value
        else:
            unnamed.append(word)
    unfilled = [name for name in defaults if name not in values]
    last = len(unfilled) - 1
    in_order = [*unnamed[:last], " ".join(unnamed[last:])]
    values |= {name: value for name, value in zip(unfilled, in_order, strict=False) if value}
    return {name: default for name, default in defaults.items() if default is not None} | values
