"""What the microagents say, and when."""

import re
import shlex
from collections.abc import Collection, Iterator

from codeact.config.schema import Settings
from codeact.events import Feedback, MicroagentFired
from codeact.microagents.files import Microagent, load_all
from codeact.prompts import render

_VARIABLE = re.compile(r"\$\{\s*([\w-]+)\s*\}")


class Library:
    def __init__(self, settings: Settings) -> None:
        self.warnings: list[str] = []
        self.all = load_all(settings, self.warnings)
        self.skills = [each for each in self.all if each.kind == "skill"]
        # CLAUDE.md is often a copy of AGENTS.md.
        self.always = list({each.body: each for each in self.all if each.kind == "always"}.values())

    @property
    def guidance(self) -> str:
        """For the system prompt."""
        return render("guidance", always=self.always, skills=self.skills)

    @property
    def commands(self) -> list[str]:
        named = [f"/{each.name}" for each in self.all if each.kind in ("task", "skill")]
        return named + [trigger for each in self.all for trigger in each.triggers if trigger.startswith("/")]

    def fired_by(self, message: str, earlier: Collection[str]) -> Iterator[MicroagentFired | Feedback]:
        """They follow the message, so the start of the prompt stays as the provider has cached it."""
        for each in self.all:
            names = [f"/{each.name}", *(each.triggers if each.kind == "task" else ())]
            command = next(filter(None, (_whole_word(name).search(message) for name in names)), None)
            if command and each.kind in ("task", "skill"):
                text = _filled(each, message[command.end() :])
            elif each.name not in earlier and any(_whole_word(word).search(message) for word in each.triggers):
                text = render("microagent", name=each.name, body=each.body, missing=[])
            else:
                continue
            yield fired(each)
            yield Feedback(reason="microagent", text=text)


def fired(microagent: Microagent) -> MicroagentFired:
    return MicroagentFired(name=microagent.name, kind=microagent.kind, path=str(microagent.path))


def _whole_word(word: str) -> re.Pattern[str]:
    """`\\b` would miss `c++`, and words in scripts without spaces. `/ship` is no part of a path."""
    edge = r"[0-9A-Za-z_\u00c0-\u052f]"
    before, after = (r"(?<!\S)", r"(?![\w/-])") if word.startswith("/") else (f"(?<!{edge})", f"(?!{edge})")
    return re.compile(before + r"\s+".join(map(re.escape, word.split())) + after, re.IGNORECASE)


def _filled(microagent: Microagent, rest: str) -> str:
    """Values are `name=value`, or in the order of the inputs, the last of which takes all that remains."""
    try:
        words = shlex.split(rest)
    except ValueError:
        words = rest.split()
    values, unnamed = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name.casefold() in map(str.casefold, microagent.inputs):
            values[name.casefold()] = value
        else:
            unnamed.append(word)
    names = [name.casefold() for name in microagent.inputs if name.casefold() not in values]
    values |= dict(
        zip(names, filter(None, [*unnamed[: len(names) - 1], " ".join(unnamed[len(names) - 1 :])]), strict=False)
    )
    values = {name.casefold(): each for name, each in microagent.inputs.items() if each is not None} | values
    body = _VARIABLE.sub(lambda found: values.get(found[1].casefold(), found[0]), microagent.body)
    missing = [name for name in microagent.inputs if name.casefold() not in values]
    return render("microagent", name=microagent.name, body=body, missing=missing)
