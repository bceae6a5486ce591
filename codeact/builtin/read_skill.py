"""The tool with which the model reads a skill."""

import base64
import io
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.errors import ConfigError, ToolError
from codeact.microagents.boundary import Boundary
from codeact.microagents.collection import fired
from codeact.microagents.files import Microagent
from codeact.portal import in_thread

_MAX_BYTES = 20 * 1024 * 1024
_MAX_FILES = 5000
_MAX_NAMED = 10
_UNPACK = 'cd "$(mktemp -d)" && base64 -d | tar -x --no-same-owner && pwd'


async def read_skill(context: Context, name: str) -> str:
    """Get a skill's instructions, and the folder of its files."""
    assert context.agent is not None
    microagents = context.agent.microagents
    skill = next((each for each in microagents.skills if each.name.casefold() == name.casefold()), None)
    if skill is None:
        names = ", ".join(each.name for each in microagents.skills if each.is_for_model) or "none"
        raise ToolError(f"There is no skill {name!r}. The skills are: {names}.")
    if not skill.is_for_model and skill.name not in context.agent.history.microagents:
        raise ToolError(f"Only the user can start this skill, by typing /{skill.name}.")
    folder = microagents.mounted_folder(skill)
    notes = [f"Its files are in {folder}, under the workspace"] if folder else []
    if skill.folder and not folder:
        folder, notes = await _copy_in(context, skill, skill.folder)
    text = await in_thread(microagents.text_of, skill, skill.body, folder)
    context.record(fired(skill))
    return "\n\n".join([text, *(f"[{note}]" for note in notes)])


async def _copy_in(context: Context, skill: Microagent, folder: Path) -> tuple[str | None, list[str]]:
    """Return the folder of the copy in the sandbox, and what the model should know of it."""
    if folder in context.settings.core.workspace_base.parents:
        return None, ["Its files were not copied in, because its folder holds the workspace"]
    archive, left_out = await in_thread(_packed, folder, skill.source.boundary)
    result = await context.runtime.run_program("bash", "-c", _UNPACK, stdin=archive)
    if result.exit_code != 0:
        return None, [f"Its files could not be copied in: {result.text}"]
    copy = result.output.strip().rpartition("\n")[2]  # tar may have warned of something first.
    notes = [*result.notes, f"Its files are in {copy}"]
    if left_out:
        limits = f"over {_MAX_BYTES >> 20} MiB or {_MAX_FILES:,} files in all"
        notes.insert(0, f"Not copied, as unreadable or {limits}: {', '.join(left_out[:_MAX_NAMED])}")
    return copy, notes


def _packed(folder: Path, boundary: Boundary) -> tuple[str, list[str]]:
    """Return a tar archive in base64, and the names left out. A link is stored as its target, which is not mounted."""
    archive = io.BytesIO()
    left_out = []
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for count, path in enumerate(_files_in(folder, boundary, frozenset())):
            name = str(path.relative_to(folder))
            if count == _MAX_FILES:
                left_out.append(f"{name} and all after it")
                break
            try:
                with boundary.open(path) as file:
                    member = tar.gettarinfo(arcname=name, fileobj=file)
                    if archive.tell() + member.size <= _MAX_BYTES:
                        tar.addfile(member, file)
                    else:
                        left_out.append(name)
            except ConfigError:
                left_out.append(name)
    return base64.b64encode(archive.getvalue()).decode(), left_out


def _files_in(folder: Path, boundary: Boundary, above: frozenset[Path]) -> Iterator[Path]:
    """Yield a folder's files before its subfolders'. A folder that cannot be entered is yielded like a file."""
    try:
        real = boundary.resolve(folder)
        paths = [folder / name for name in sorted(os.listdir(real)) if name != ".git"]
    except (ConfigError, OSError):
        yield folder
        return
    if any(each.is_relative_to(real) for each in above):  # A link back up would never end.
        return
    yield from (path for path in paths if not os.path.isdir(path))
    for path in filter(os.path.isdir, paths):
        yield from _files_in(path, boundary, above | {real})


TOOL = Builtin(
    read_skill,
    is_harmless=always,
    suits_agent=lambda agent: bool(agent.microagents.skills),
    suits_external_model=False,
    is_never_cut=True,
)
