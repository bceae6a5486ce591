"""`codeact generate`: writes a project that holds a planned app."""

import importlib.metadata
import json
import keyword
import re
import shlex
import shutil
import sys
import unicodedata
from pathlib import Path

import jinja2
import tomlkit
import typer

from codeact.console import write_line
from codeact.errors import ConfigError
from codeact.text import well_formed

_TEMPLATES = Path(__file__).with_name("scaffold")
_IMPORTED_BY_PROJECT = {"codeact", "gradio", "pydantic", "pytest", "tests"}


def generate_project(name: str | None, description: str | None, outdir: str | None) -> None:
    name = " ".join(well_formed(name or _prompt_for("Name")).split())
    description = well_formed(_prompt_for("Description") if description is None else description).strip()
    package = _package_name(name)
    if not outdir and sys.stdin.isatty():
        outdir = typer.prompt("Folder to put it in", ".")
    folder = Path(outdir or ".").expanduser()
    values = {"name": name, "description": description, "package": package, "requirement": _requirement()}
    _write(folder / package, values)
    write_line(f"Wrote {folder / package}. To run it:")
    write_line(f"  cd {shlex.quote(str(folder / package))} && pip install -e . && python -m {package}")


def _prompt_for(what: str) -> str:
    if not sys.stdin.isatty():
        raise ConfigError(f"The app has no {what.lower()}. Give it with --{what.lower()}.")
    return str(typer.prompt(what))


def _package_name(name: str) -> str:
    """Return a package name that can be imported, and that shadows no other package."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    package = "_".join(re.findall(r"[a-z0-9]+", letters))[:60].rstrip("_") or "app"
    installed = {*importlib.metadata.packages_distributions(), *sys.stdlib_module_names, *_IMPORTED_BY_PROJECT}
    return f"app_{package}" if package[0].isdigit() or keyword.iskeyword(package) or package in installed else package


def _requirement() -> str:
    """Return a requirement that installs the same codeact, from wherever this one was installed."""
    ours = importlib.metadata.distribution("codeact")
    source = json.loads(ours.read_text("direct_url.json") or "{}")
    if vcs := source.get("vcs_info"):
        return f"codeact[ui] @ {vcs['vcs']}+{source['url']}@{vcs['commit_id']}"
    return f"codeact[ui] @ {source['url']}" if source else f"codeact[ui]>={ours.version}"


def _write(project: Path, values: dict[str, str]) -> None:
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), keep_trailing_newline=True)
    templates.filters |= {"python": repr, "toml": lambda text: tomlkit.string(text).as_string()}
    try:
        project.mkdir(parents=True)
    except OSError as error:
        raise ConfigError(f"Cannot make {project}: {error.strerror}. Choose another --name or --outdir.") from None
    try:
        for template in templates.list_templates():
            path = project / template.removesuffix(".j2").replace("package/", f"{values['package']}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(templates.get_template(template).render(values), encoding="utf-8")
    except OSError as error:
        shutil.rmtree(project, ignore_errors=True)
        raise ConfigError(f"Cannot write in {project}: {error.strerror}. Choose another --outdir.") from None
