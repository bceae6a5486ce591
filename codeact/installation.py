"""Says how to add an extra or another package to this installation of codeact.

`pip install` may reach another Python, and `uv tool install` drops whatever its command does not repeat. So the
command is rebuilt from the records that the installer left. codeact is on no package index, so a command names the
folder, file or URL that it came from.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import parse_qsl, unquote, urlsplit

_NAME = "codeact"
_CLONE = "PATH_OF_A_CLONE"
_URL = re.compile(r"(?P<scheme>[a-z][\w+.-]*://)(?P<user>[^/\s]*@)?(?P<place>[^?#\s]*)(\?[^#\s]*[^#\s'])?")
# These are the entries of a uv receipt that came from files, whose names it does not record.
_UV_FILE_FLAGS = {
    "constraints": "--constraints",
    "overrides": "--overrides",
    "excludes": "--excludes",
    "build-constraint-dependencies": "--build-constraints",
}


def how_to_add_extra(extra: str) -> str:
    """Return sentences that tell the user how to add one of codeact's extras, and keep all that is installed."""
    installer, ours = _find_installation()
    command = installer.add_extra(replace(ours, extras=(*ours.extras, extra)))
    return _advice(command, ours)


def how_to_add_package(package: str) -> str:
    """Return sentences that tell the user how to put a package where codeact can import it."""
    installer, ours = _find_installation()
    return _advice(installer.add_package(ours, package), ours)


@dataclass(frozen=True)
class _Requirement:
    """A requirement names a package, its extras, and where it comes from."""

    name: str
    extras: tuple[str, ...] = ()
    path: str = ""
    url: str = ""
    specifier: str = ""
    marker: str = ""
    is_editable: bool = False

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(set(self.extras)))}]" if self.extras else ""
        marker = f" ; {self.marker}" if self.marker else ""
        if self.path:
            return f"{self.path}{extras}{marker}"
        if self.url:
            return f"{self.name}{extras} @ {self.url}{marker}"
        return f"{self.name}{extras}{self.specifier}{marker}"

    def arguments(self) -> list[str]:
        return ["--editable", str(self)] if self.is_editable else [str(self)]


@dataclass(frozen=True)
class _Command:
    """A command for the user, with what they must know to run it."""

    words: Sequence[str]
    notes: Sequence[str] = ()
    lead: str = "To add it, run"


class _Installer(Protocol):
    """An installer is the program that manages this environment. `ours` is the requirement for codeact itself."""

    def add_extra(self, ours: _Requirement) -> _Command: ...

    def add_package(self, ours: _Requirement, package: str) -> _Command: ...


class _Pip:
    """pip or `uv pip` adds to an ordinary environment, and removes nothing from it."""

    def __init__(self, is_made_by_uv: bool) -> None:
        self._install = [sys.executable, "-m", "pip", "install"]
        if (is_made_by_uv and shutil.which("uv")) or not importlib.util.find_spec("pip"):
            self._install = ["uv", "pip", "install", "--python", sys.executable]

    def add_extra(self, ours: _Requirement) -> _Command:
        words = [*self._install, *ours.arguments()]
        # scripts/setup.sh leaves these stamps in the environment that it fills with the checkout's pinned versions.
        if ours.is_editable and any(Path(sys.prefix).glob(".installed-*")):
            words += ["--constraint", os.path.join(ours.path, "constraints.txt")]
        return _Command(words)

    def add_package(self, ours: _Requirement, package: str) -> _Command:
        return _Command([*self._install, package])


class _UvTool:
    """`uv tool install` replaces a tool's whole list of requirements, so its command repeats the receipt."""

    def __init__(self, receipt: dict[str, Any]) -> None:
        self._tool, *self._added = map(_from_receipt, receipt["requirements"])
        self._with_commands = {each.get("from") for each in receipt.get("entrypoints", ())}
        self._flags = list(_uv_flags(receipt))
        self._notes = [
            f"Also give {flag} again, with the file that you gave before."
            for key, flag in _UV_FILE_FLAGS.items()
            if receipt.get(key)
        ]

    def add_extra(self, ours: _Requirement) -> _Command:
        listed = [self._tool, *self._added]
        if all(each.name != _NAME for each in listed):
            return self._command([*listed, ours])
        return self._command(
            [replace(each, extras=(*each.extras, *ours.extras)) if each.name == _NAME else each for each in listed]
        )

    def add_package(self, ours: _Requirement, package: str) -> _Command:
        return self._command([self._tool, *self._added, _Requirement(package)])

    def _command(self, requirements: Sequence[_Requirement]) -> _Command:
        tool, *added = requirements
        words = ["uv", "tool", "install", *tool.arguments()]
        for each in added:
            if each.is_editable:
                words += ["--with-editable", str(each)]
            elif each.name in self._with_commands:
                words += ["--with-executables-from", str(each)]
            else:
                words += ["--with", str(each)]
        return _Command([*words, *self._flags], self._notes)


class _Pipx:
    """pipx keeps the injected packages when it installs again, but only the extras that the command names."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        main = metadata["main_package"]
        self._is_main = main["package"] == _NAME
        record = main if self._is_main else metadata["injected_packages"].get(_NAME, {})
        named = re.search(r"\[([\w,. -]+)\](?=\s*($|[@<>=!~]))", record.get("package_or_url", ""))
        self._extras = named[1].replace(",", " ").split() if named else []
        pip_arguments = [each for each in record.get("pip_args", []) if each != "--editable"]
        self._flags = [f"--pip-args={shlex.join(pip_arguments)}"] if pip_arguments else []
        if self._is_main and main.get("suffix"):
            self._flags.append(f"--suffix={main['suffix']}")
        if record.get("include_dependencies"):
            self._flags.append("--include-deps")

    def add_extra(self, ours: _Requirement) -> _Command:
        action = ["install"] if self._is_main else ["inject", Path(sys.prefix).name]
        wanted = replace(ours, extras=(*self._extras, *ours.extras))
        return _Command(["pipx", *action, *wanted.arguments(), "--force", *self._flags])

    def add_package(self, ours: _Requirement, package: str) -> _Command:
        return _Command(["pipx", "inject", Path(sys.prefix).name, package])


@dataclass(frozen=True)
class _Runner:
    """A runner such as `uvx` makes an environment for each list of requirements, and keeps no record of that list."""

    start: Sequence[str]
    program: Sequence[str] = (_NAME,)

    def add_extra(self, ours: _Requirement) -> _Command:
        return self._command(ours, [])

    def add_package(self, ours: _Requirement, package: str) -> _Command:
        return self._command(ours, ["--with", package])

    def _command(self, ours: _Requirement, flags: Sequence[str]) -> _Command:
        wanted = replace(ours, extras=(*_extras_present(), *ours.extras))
        words = [*self.start, str(wanted), *flags, *self.program]
        return _Command(words, ["Keep your other arguments, and any --with."], "To have it, begin your command with")


def _find_installation() -> tuple[_Installer, _Requirement]:
    try:
        distribution = importlib.metadata.distribution(_NAME)
        is_made_by_uv = (distribution.read_text("INSTALLER") or "").strip() == "uv"
        installer = _find_manager(Path(sys.prefix)) or _Pip(is_made_by_uv)
        # A manager follows the branch when it upgrades, so only pip is held to the commit.
        return installer, _from_distribution(distribution, pins_commit=isinstance(installer, _Pip))
    except (ImportError, OSError, ValueError, LookupError, TypeError, AttributeError):
        # The advice is part of another error, which a missing or damaged record must not hide.
        return _Pip(is_made_by_uv=False), _Requirement(_NAME, path=_CLONE)


def _find_manager(prefix: Path) -> _Installer | None:
    if (receipt := prefix / "uv-receipt.toml").is_file():
        return _UvTool(tomllib.loads(receipt.read_text("utf-8"))["tool"])
    if (metadata := prefix / "pipx_metadata.json").is_file():
        if prefix.parent.name != "venvs":
            return _Runner(["pipx", "run", "--spec"])
        return _Pipx(json.loads(metadata.read_text("utf-8")))
    if re.fullmatch(r"(archive|environments)-v\d+", prefix.parent.name):
        return _Runner(["uvx", "--from"])
    if re.fullmatch(r"builds-v\d+", prefix.parent.name):
        return _Runner(["uv", "run", "--with"], program=())
    return None


def _from_distribution(distribution: importlib.metadata.Distribution, pins_commit: bool) -> _Requirement:
    """Return the requirement for codeact. Installers write `direct_url.json` unless they found it by its name."""
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        return _Requirement(_NAME, specifier=f"=={distribution.version}")
    url = origin["url"]
    subdirectory = origin.get("subdirectory")
    if vcs := origin.get("vcs_info"):
        revision = vcs.get("commit_id" if pins_commit else "requested_revision")
        return _Requirement(_NAME, url=_url(f"{vcs['vcs']}+{url}", revision, subdirectory))
    if url.startswith("file:") and not subdirectory:
        is_editable = origin.get("dir_info", {}).get("editable", False)
        return _Requirement(_NAME, path=unquote(urlsplit(url).path), is_editable=is_editable)
    return _Requirement(_NAME, url=_url(url, None, subdirectory))


def _from_receipt(entry: dict[str, Any]) -> _Requirement:
    url = _url(entry["url"], None, entry.get("subdirectory")) if "url" in entry else ""
    if "git" in entry:
        repository, _, query = entry["git"].partition("#")[0].partition("?")
        options = dict(parse_qsl(query))
        revision = options.get("rev") or options.get("tag") or options.get("branch")
        url = _url(f"git+{repository}", revision, options.get("subdirectory"))
    return _Requirement(
        entry["name"],
        tuple(entry.get("extras", ())),
        path=entry.get("editable") or entry.get("directory") or entry.get("path", ""),
        url=url,
        specifier=entry.get("specifier", ""),
        marker=entry.get("marker", "").replace("'", '"'),
        is_editable="editable" in entry,
    )


def _url(url: str, revision: str | None, subdirectory: str | None) -> str:
    if revision:
        url += f"@{revision}"
    if subdirectory:
        url += f"#subdirectory={subdirectory}"
    return url


def _uv_flags(receipt: dict[str, Any]) -> Iterator[str]:
    """Yield the flags for the receipt's Python and for its options, such as a package index."""
    if python := receipt.get("python"):
        yield f"--python={python}"
    for key, value in receipt.get("options", {}).items():
        for each in value if isinstance(value, list) else [value]:
            if each is True:
                yield f"--{key}"
            elif isinstance(each, str):
                yield f"--{key}={each}"
            elif key == "index":
                yield f"--default-index={each['url']}" if each.get("default") else f"--index={each['url']}"


def _extras_present() -> list[str]:
    """Return those of codeact's extras whose packages are all installed."""
    packages: dict[str, list[str]] = {}
    for requirement in importlib.metadata.requires(_NAME) or ():
        if found := re.match(r"([\w.-]+).*\bextra == ['\"]([\w-]+)", requirement):
            packages.setdefault(found[2], []).append(found[1])
    return [extra for extra, names in packages.items() if all(map(_is_installed, names))]


def _is_installed(package: str) -> bool:
    return any(importlib.metadata.distributions(name=package))


def _without_credentials(word: str) -> str:
    """Remove each URL's user, password and query, any of which may be a token. SSH needs its user, so that stays."""

    def cleaned(url: re.Match[str]) -> str:
        user = url["user"] or ""
        if not url["scheme"].endswith("ssh://") or ":" in user:
            user = ""
        return f"{url['scheme']}{user}{url['place']}"

    return _URL.sub(cleaned, word)


def _advice(command: _Command, ours: _Requirement) -> str:
    words = [_without_credentials(word) for word in command.words]
    sentences = [f"{command.lead} `{shlex.join(words)}`.", *command.notes]
    if words != list(command.words):
        sentences.append("A URL's credentials are not shown, so put them back in.")
    if ours.path and any(word.partition("[")[0] == ours.path for word in words):
        if ours.path == _CLONE:
            sentences.append(f"Replace {_CLONE} with the folder of a clone of codeact.")
        elif not os.path.exists(ours.path):
            sentences.append(f"codeact came from {ours.path}, which is gone, so put a clone's folder in its place.")
    return " ".join(sentences)
