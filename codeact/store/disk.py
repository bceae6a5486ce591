"""What codeact keeps on disk that can be made again or done without, and how each is removed."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker

from codeact.errors import CodeactError, StorageError
from codeact.runtime.engine import explaining
from codeact.runtime.kept import kept_sandboxes_folder
from codeact.runtime.system_packages import REPOSITORY
from codeact.store import catalog
from codeact.store.checkpoints.store import stores_folder, workspace_key
from codeact.store.copies.attempts import attempts_folder, finish_landings, remove_copies, workspace_of
from codeact.store.copies.trees import remove_tree
from codeact.store.locks import exclusive
from codeact.store.undo.replaced import replaced_folder

_OUR_IMAGES = ("codeact-sandbox", "codeact-project", "codeact-task")


@dataclass(frozen=True)
class Item:
    """An item is one thing on disk that can be removed. If `remove` fails, its `CodeactError` says why."""

    kind: str
    description: str
    size: int
    remove: Callable[[], None]
    workspace: Path | None = None
    is_in_use: bool = False


def all_items(api: docker.APIClient | None) -> list[Item]:
    """Return the items in an order in which they can be removed: a kept sandbox's image is built on one of ours."""
    if api is None:
        return [*_kept_sandboxes(None, []), *_kept_for_undo(), *_attempts(), *_variables()]
    with explaining("list its images"):
        images = api.images()
        used = {each["ImageID"] for each in api.containers(all=True)}
        return [
            *_kept_sandboxes(api, images),
            *_images(api, images, used),
            *_kept_for_undo(),
            *_attempts(),
            *_variables(),
        ]


def _kept_sandboxes(api: docker.APIClient | None, images: list[dict[str, Any]]) -> Iterator[Item]:
    for folder in sorted(kept_sandboxes_folder().glob("*.v*")):
        try:
            about = json.loads((folder / "about.json").read_bytes())
            workspace = Path(about["workspace"])
            description = f"{_describe_workspace(workspace)}, {about['kind']}"
        except (OSError, ValueError, KeyError):
            workspace = None
            description = str(folder)
        tags = [tag for each in images for tag in _tags(each) if tag.startswith(f"{REPOSITORY}:{folder.stem}-")]
        # Its image holds the archive of system packages once more.
        size = _size(folder) + len(tags) * sum(each.stat().st_size for each in folder.glob("system-*.tar"))
        with exclusive(folder) as is_free:
            is_in_use = not is_free
        remove = functools.partial(_remove_kept, api, folder, tags)
        yield Item("sandbox", description, size, remove, workspace, is_in_use)


def _images(api: docker.APIClient, images: list[dict[str, Any]], used: set[str]) -> Iterator[Item]:
    """Yield our images, with the newest first.

    An image of kept packages can be built again from their archive, so it is removed with the image under it.
    """
    kept = {folder.stem for folder in kept_sandboxes_folder().glob("*.v*")}
    by_base: dict[str, list[dict[str, Any]]] = {}
    for image in images:
        if any(tag.startswith(f"{REPOSITORY}:") for tag in _tags(image)):
            by_base.setdefault(_nearest_tag(api, image), []).append(image)
    for image in sorted(images, key=lambda each: -each["Created"]):
        for tag in _tags(image):
            repository, _, name = tag.partition(":")
            is_orphan = repository == REPOSITORY and name.partition("-")[0] not in kept
            if repository in _OUR_IMAGES or is_orphan:
                children = [each for each in by_base.get(tag, ()) if _tags(each)[0].partition(":")[2][:16] in kept]
                tags = [*(child for each in children for child in _tags(each)), tag]
                built = time.strftime("%Y-%m-%d %H:%M", time.localtime(image["Created"]))
                is_in_use = not used.isdisjoint(each["Id"] for each in (image, *children))
                remove = functools.partial(_remove_images, api, tags)
                yield Item("image", f"{tag}, built {built}", image["Size"], remove, None, is_in_use)


def _nearest_tag(api: docker.APIClient, image: dict[str, Any]) -> str:
    """Return the tag of the nearest tagged image that this one is built on."""
    return next((each["Tags"][0] for each in api.history(image["Id"])[1:] if each["Tags"]), "")


def _kept_for_undo() -> Iterator[Item]:
    workspaces = {}
    for log in catalog.all_logs():
        with contextlib.suppress(CodeactError):
            path = Path(log.header().workspace)
            workspaces[workspace_key(path)] = path
    for kind, parent in (("checkpoints", stores_folder()), ("replaced", replaced_folder())):
        for folder in sorted(parent.glob("*.v*")):
            workspace = workspaces.get(folder.stem)
            description = _describe_workspace(workspace) if workspace else str(folder)
            yield Item(kind, description, _size(folder), functools.partial(_remove_unless_locked, folder), workspace)


def _attempts() -> Iterator[Item]:
    """A copy in which a fork has gone on working counts as in use."""
    in_use = []
    for log in catalog.all_logs():
        with contextlib.suppress(CodeactError):
            in_use.append(Path(log.header().workspace))
    for folder in sorted(attempts_folder().glob("*.v*")):
        workspace = workspace_of(folder)
        description = f"{_describe_workspace(workspace)}, {folder.stem}" if workspace else str(folder)
        is_in_use = any(path.is_relative_to(folder.resolve()) for path in in_use)
        remove = functools.partial(_remove_attempts, folder)
        yield Item("attempts", description, _size(folder), remove, workspace, is_in_use)


def _remove_attempts(folder: Path) -> None:
    if workspace := workspace_of(folder):
        finish_landings(workspace)
    _remove_unless_locked(folder, remove_copies)


def _variables() -> Iterator[Item]:
    """Yield one item for each workspace, with the saved variables of all its conversations and their attempts."""
    folders: dict[Path, list[Path]] = {}
    for log in catalog.all_logs():
        with contextlib.suppress(CodeactError):
            if found := list(log.folder.rglob(log.variables.folder.name)):
                folders.setdefault(Path(log.header().workspace), []).extend(found)
    for workspace, found in folders.items():
        remove = functools.partial(_remove_all, found)
        yield Item("variables", _describe_workspace(workspace), sum(map(_size, found)), remove, workspace)


def _remove_all(folders: list[Path]) -> None:
    for folder in folders:
        remove_tree(folder)


def _remove_unless_locked(folder: Path, remove: Callable[[Path], None] = remove_tree) -> None:
    with exclusive(folder) as is_free:
        if not is_free:
            raise StorageError("a conversation is using it")
        remove(folder)


def _remove_kept(api: docker.APIClient | None, folder: Path, tags: list[str]) -> None:
    with exclusive(folder) as is_free:
        if not is_free:
            raise StorageError("a conversation is using it")
        try:
            remove_tree(folder)
        except StorageError:
            if api is None or not _empty_as_root(api, folder):
                raise
            remove_tree(folder)
    if api is not None:
        _remove_images(api, tags)


def _remove_images(api: docker.APIClient, tags: list[str]) -> None:
    for tag in tags:
        with explaining(f"remove {tag}"), contextlib.suppress(docker.errors.NotFound):
            api.remove_image(tag)


def _empty_as_root(api: docker.APIClient, folder: Path) -> bool:
    """Remove what the agent made with sudo. Tell whether there was an image to do that with."""
    if not (images := api.images(_OUR_IMAGES[0], quiet=True)):
        return False
    with explaining(f"empty {folder}"):
        docker.DockerClient.from_env().containers.run(
            str(images[0]),
            ["/kept", "-mindepth", "1", "-delete"],
            entrypoint="find",
            volumes={str(folder): {"bind": "/kept", "mode": "rw"}},
            network_mode="none",
            remove=True,
        )
    return True


def _size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return size


def _tags(image: dict[str, Any]) -> list[str]:
    return [tag.removeprefix("localhost/") for tag in image["RepoTags"] or ()]  # Podman adds that prefix.


def _describe_workspace(workspace: Path) -> str:
    return str(workspace) if workspace.is_dir() else f"{workspace} (deleted)"
