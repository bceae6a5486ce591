"""The tool that edits files in OpenAI's patch format, and the models that are offered it."""

import re

from codeact.actions import Patch
from codeact.builtin import edit_file, str_replace_editor
from codeact.builtin.context import Context
from codeact.builtin.definition import Arguments, Builtin
from codeact.events import ToolResult

_DEADLINE_SECONDS = 120
# The name may follow a provider's prefix, as in `azure/gpt-5`, `ft:gpt-4.1` or `bedrock/openai.gpt-oss-20b`.
# Azure calls GPT-3.5 `gpt-35-turbo`, so a version of two digits is not a later one.
_TRAINED_MODELS = re.compile(r"(?<![a-z0-9])(gpt-4\.1|gpt-[5-9]|gpt-[12]\d|gpt-oss|codex|o[34])(?![a-z0-9])")

# A docstring would lose its line breaks on the way to the model.
_DESCRIPTION = """Add, change, move and delete files with one patch. If any part fails, nothing changes.

*** Begin Patch
*** Update File: src/app.py
*** Move to: src/main.py
@@ def greet():
     name = ask()
-    print("Hi")
+    print("Hello", name)
*** Add File: notes.txt
+Each line of a new file starts with a plus.
*** Delete File: old.txt
*** End Patch

`Move to` is optional. Start each hunk with @@, in the file's order, and give about 3 lines of context on each side.
If that fits in several places, put the line of the enclosing class or function after @@.
Paths are absolute, or relative to the shell's directory."""


async def apply_patch(context: Context, input: str) -> ToolResult:
    """Apply a patch in the sandbox.

    Args:
        input: The whole patch.
    """
    return await context.runtime.call("patch", _DEADLINE_SECONDS, patch=input)


def is_trained_on_patches(model: str) -> bool:
    """Tell whether a litellm model name is that of an OpenAI model which learnt this format."""
    return bool(_TRAINED_MODELS.search(model.lower()))


def _action(arguments: Arguments) -> Patch | None:
    """A user's tool of this name may take other arguments, which a `Patch` would hide."""
    patch = arguments.get("input")
    return Patch(patch) if isinstance(patch, str) and len(arguments) == 1 else None


TOOL = Builtin(
    apply_patch,
    _action,
    description=_DESCRIPTION,
    argument_aliases={"patch": "input"},
    needs_one_of=(str_replace_editor.TOOL.name, edit_file.TOOL.name),  # Whoever disables the editor wants no other.
    is_offered=lambda model, _: is_trained_on_patches(model),
    gives_way=True,
)
