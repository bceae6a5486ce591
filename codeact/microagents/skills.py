"""The tool with which the model reads a skill."""

import base64
import io
import tarfile
from pathlib import Path

from codeact.errors import ToolError
from codeact.microagents.files import Microagent
from codeact.microagents.library import fired
from codeact.portal import in_thread
from codeact.tools.function import describe
from codeact.tools.scope import Scope, current_scope
from codeact.tools.tool import Tool

_MAX_BYTES = 20 * 1024 * 1024
_UNPACK = 'cd "$(mktemp -d)" && base64 -d | tar -x --no-same-owner && pwd'


def skill_tool(skills: list[Microagent]) -> Tool:
    async def read_skill(name: str) -> str:
        """Get a skill's instructions, and the folder of its files."""
        if (skill := next((each for each in skills if each.name.casefold() == name.casefold()), None)) is None:
            raise ToolError(f"There is no skill {name!r}. The skills are: {', '.join(each.name for each in skills)}.")
        scope = current_scope()
        scope.record(fired(skill))
        return f"{skill.body}\n\n[Its files are in {await _folder_in_sandbox(skill.path.parent, scope)}]"

    return Tool(*describe(read_skill), read_skill, is_harmless=lambda _: True)


async def _folder_in_sandbox(folder: Path, scope: Scope) -> str:
    if folder.is_relative_to(workspace := scope.settings.core.workspace_base):
        return f"{folder.relative_to(workspace)}, under the workspace"
    assert scope.sandbox is not None
    return (await scope.sandbox.run_program("bash", "-c", _UNPACK, stdin=await in_thread(_packed, folder))).text.strip()


def _packed(folder: Path) -> str:
    def within_limit(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return member if archive.tell() + member.size <= _MAX_BYTES else None

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(folder.resolve(), ".", filter=within_limit)
    return base64.b64encode(archive.getvalue()).decode()
